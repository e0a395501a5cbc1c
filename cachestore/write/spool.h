/*
 * Whole copies of shards, kept from when they are listed until their members are stored, so that
 * the source is read once. They lie outside the dataset, and outlast a fill that is killed.
 *
 * The caller holds the dataset's lease. Threads: calls for different shards may overlap.
 */
#ifndef CACHESTORE_WRITE_SPOOL_H
#define CACHESTORE_WRITE_SPOOL_H

#include "cachestore/host/read/shard.h"

struct cs_spool {
	char dir[CS_PATH_MAX];
};

/* Makes nothing yet. */
void cs_spool_init(struct cs_spool *spool, const struct cs_dataset *dataset);

/* Returns a descriptor to write the shard to with cs_large_write(). */
int cs_spool_begin(const struct cs_spool *spool, uint64_t shard);
/* Closes it, and keeps the copy if it is `whole`. */
int cs_spool_end(const struct cs_spool *spool, uint64_t shard, int fd, bool whole);

/* Returns a descriptor. -ENOENT: there is no whole copy. */
int cs_spool_open(const struct cs_spool *spool, const struct cs_shard *shard);
int cs_spool_rename(const struct cs_spool *spool, uint64_t shard, uint64_t new_id);
int cs_spool_remove(const struct cs_spool *spool, uint64_t shard);
/* Removes every copy that is not wanted. With a NULL `wanted`, that is all. */
int cs_spool_prune(const struct cs_spool *spool, bool (*wanted)(uint64_t shard, void *arg),
		   void *arg);

#endif
