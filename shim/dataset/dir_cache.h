/*
 * The entries of the first directories that a process has walked through in one index. Most paths
 * lead through the same few, and copying an entry is faster than checking and decoding its row.
 *
 * Threads: calls may overlap, take no lock, and are safe in a signal handler.
 */
#ifndef SHIM_DATASET_DIR_CACHE_H
#define SHIM_DATASET_DIR_CACHE_H

#include <stdatomic.h>

#include "cachestore/host/read/index.h"

#define DIR_CACHE_DIRS 1024
#define DIR_CACHE_CELLS (8 * DIR_CACHE_DIRS)
#define DIR_CACHE_NAME_MAX 31

struct cached_dir {
	uint64_t parent;
	uint8_t name_length;
	char name[DIR_CACHE_NAME_MAX];
	struct cs_entry entry;
};

/* It is empty when zeroed. It takes memory only for the directories that it has. */
struct dir_cache {
	atomic_uint count;
	_Atomic uint16_t cells[DIR_CACHE_CELLS]; /* by id: 1 more than an index in `dirs`, or 0 */
	struct cached_dir dirs[DIR_CACHE_DIRS];
};

/* As cs_index_find_hashed(), for what is probably a directory. Always pass the same index. */
int dir_cache_find(struct dir_cache *cache, const struct cs_index *index, uint64_t parent,
		   struct cs_bytes name, uint64_t hash, struct cs_entry *out);

#endif
