/*
 * The index: every name in a dataset as of one listing. It never changes once published.
 *
 * Threads: everything but open and close may overlap, makes no system call, and is safe in a
 * signal handler. An open index holds a mapping and no descriptor, and survives fork.
 * Lifetime: names and link targets point into the mapping.
 */
#ifndef CACHESTORE_HOST_READ_INDEX_H
#define CACHESTORE_HOST_READ_INDEX_H

#include "cachestore/host/read/btree.h"
#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

struct cs_totals {
	uint64_t files; /* every name that is not a directory */
	uint64_t directories;
	uint64_t bytes;	    /* of regular files, with hard links counted once */
	uint8_t digest[16]; /* names the snapshot: the same for the same listing on any node */
};

struct cs_index {
	struct cs_btree tree;
	const uint64_t *hash_cells;
	uint64_t buckets; /* among the shortcuts */
	size_t map_length;
	uint64_t generation;  /* counts the dataset's indexes, from 1 */
	uint64_t snapshot_id; /* tells it from every other index, of any dataset */
	uint64_t next_id;     /* above the id of every file that the dataset has ever had */
	uid_t owner;	      /* the user whose fill wrote it */
	time_t written_at;
	struct cs_totals totals;
	struct cs_entry root;
};

/* Opens the published index. Checks its ends, in constant time. */
int cs_index_open(struct cs_index *index, const struct cs_dataset *dataset);
/* The same for a file that is open. Its locks may last until the index is closed too. */
int cs_index_map(struct cs_index *index, const struct cs_dataset *dataset, int fd);
/* Accepts a zeroed or closed index. */
void cs_index_close(struct cs_index *index);

/* -ENOENT: the directory has no such name. */
int cs_index_find(const struct cs_index *index, uint64_t dir, const char *name, size_t length,
		  struct cs_entry *out);

/* Finds a name by its path from the root, following no link. `position` is as cs_scan_tell()'s. */
int cs_index_locate(const struct cs_index *index, const char *path, struct cs_entry *out,
		    uint64_t *position);

/* A place in the index. Names come grouped by directory, and in byte order within one. */
struct cs_scan {
	struct cs_btree_cursor cursor;
	uint64_t only;		  /* the one directory being listed, or 0 */
	struct cs_bytes dir_path; /* relative to the root; only in a scan of everything */
	struct cs_bytes name;
	struct cs_entry entry;
};

/* Each of these returns 1 with a name in `scan`, 0 at the end, or an error. */

/* Starts on every name but the root's. */
int cs_scan_all(struct cs_scan *scan, const struct cs_index *index);
/* Starts on the names in one directory, at 0 or at a position from cs_scan_tell(). */
int cs_scan_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir,
		uint64_t position);
int cs_scan_next(struct cs_scan *scan);

/* The position of the current name: at least 2^16, and below 2^62. */
uint64_t cs_scan_tell(const struct cs_scan *scan);

#endif
