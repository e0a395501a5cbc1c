/*
 * The spool: complete local copies of shards.
 *
 * A fill has to read a shard to list its members, but can store them only once the index has given
 * them ids. The spool keeps the shard in between, so that the source is read only once. It lies
 * outside the dataset's directory, and survives a fill that is killed.
 *
 * The caller holds the dataset's write lock.
 * Errors:  a negative errno.
 * Threads: calls for different shards may overlap.
 */
#ifndef CACHESTORE_WRITE_SPOOL_H
#define CACHESTORE_WRITE_SPOOL_H

#include "cachestore/host/read/shard.h"

struct cs_spool {
	char dir[CS_PATH_MAX];
};

/* Sets up `spool` in memory. Its directory is created with the first copy. */
void cs_spool_init(struct cs_spool *spool, const struct cs_dataset *dataset);

/* Starts a copy of the shard with that id. Returns a descriptor for cs_large_write(). */
int cs_spool_begin(const struct cs_spool *spool, uint64_t shard);
/* Closes that descriptor. It keeps the copy if `is_complete` is true, and removes it otherwise. */
int cs_spool_end(const struct cs_spool *spool, uint64_t shard, int fd, bool is_complete);

/* Returns a descriptor for reading a shard's copy. -ENOENT: there is no complete copy. */
int cs_spool_open(const struct cs_spool *spool, const struct cs_shard *shard);
/* Gives a copy another id, for a shard whose version was not known until it had been read. */
int cs_spool_rename(const struct cs_spool *spool, uint64_t shard, uint64_t new_id);
/* Removes a shard's copy, if there is one. */
int cs_spool_remove(const struct cs_spool *spool, uint64_t shard);
/*
 * Removes the unfinished copies, and those for which `wanted` returns false. If `wanted` is NULL,
 * it removes the whole spool.
 */
int cs_spool_prune(const struct cs_spool *spool, bool (*wanted)(uint64_t shard, void *arg),
		   void *arg);

#endif
