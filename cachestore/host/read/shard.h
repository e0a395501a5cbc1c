/*
 * Shards: archives at the source whose members are files of the dataset. The index has a record of
 * each, outside its names, and a member's entry says which shard it is in, and where.
 */
#ifndef CACHESTORE_HOST_READ_SHARD_H
#define CACHESTORE_HOST_READ_SHARD_H

#include "cachestore/host/read/index.h"

struct cs_shard {
	uint64_t id;
	const char *path;     /* below the source */
	struct cs_entry file; /* its version there */
	uint64_t members;     /* how many names it gave the listing, but for directories */
	uint64_t filters; /* stands for the filters that chose among them; 0 if that is all of them
			   */
};

/* Names one version of one archive. `rules` stands for what decides the names of its members. */
uint64_t cs_shard_id(const char *path, const struct cs_entry *file, uint64_t rules);

/* `out->path` will be `path`. -ENOENT: the index has no such shard. */
int cs_shard_find(const struct cs_index *index, uint64_t id, struct cs_shard *out,
		  char path[PATH_MAX]);

#endif
