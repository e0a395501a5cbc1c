/*
 * Shards: archives at the source whose members are files of the dataset. The index has a record of
 * each, outside its names, and a member's entry says which shard it is in, and where.
 */
#ifndef CACHESTORE_HOST_READ_SHARD_H
#define CACHESTORE_HOST_READ_SHARD_H

#include "cachestore/host/read/index.h"

struct cs_shard {
	uint64_t id;
	const char *path;     /* relative to the source */
	struct cs_entry file; /* the archive's attributes and version at the source */
	uint64_t members;     /* how many of its members were listed, not counting directories */
	uint64_t filters;     /* a hash of the filters that chose them, or 0 if none was left out */
};

/*
 * Returns the id of one version of one archive, which is never 0. `rules` is a hash of the settings
 * that decide the names of its members.
 */
uint64_t cs_shard_id(const char *path, const struct cs_entry *file, uint64_t rules);

/* Reads a shard's record. `out->path` points to `path`. -ENOENT: the index has no such shard. */
int cs_shard_find(const struct cs_index *index, uint64_t id, struct cs_shard *out,
		  char path[PATH_MAX]);

#endif
