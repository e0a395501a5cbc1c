/*
 * The room that a dataset has under its limits, for the holder of its lease.
 *
 * A writer claims room, which the writers of other datasets then leave alone, and takes from its
 * claim for each file. Threads: take, give and left may overlap.
 */
#ifndef CACHESTORE_SPACE_QUOTA_H
#define CACHESTORE_SPACE_QUOTA_H

#include <pthread.h>

#include "cachestore/host/read/index.h"
#include "cachestore/space/disk_usage.h"

enum cs_limit {
	CS_LIMIT_NONE,
	CS_LIMIT_DATASET,
	CS_LIMIT_CACHE,
	CS_LIMIT_DISK
};

/* Kept back for directories and small files. A dataset is not over its limit within half of it. */
#define CS_QUOTA_SLACK (96 << 10)

/* What each limit still allows, or by how much it is exceeded. */
struct cs_headroom {
	int64_t dataset, cache, disk;
	uint64_t used;
};

struct cs_quota {
	const struct cs_dataset *dataset;
	struct cs_limits limits;
	int write_lock;
	uint64_t index_bytes, dataset_bytes;
	uint64_t pack_size; /* to suit the latest claim */

	pthread_mutex_t lock; /* guards the rest */
	int64_t left, unchecked;
	enum cs_limit tightest;
	enum cs_limit reached; /* the limit for which something was refused */
};

/* Claims nothing yet. `index` is NULL if there is none. */
void cs_quota_init(struct cs_quota *quota, const struct cs_dataset *dataset,
		   const struct cs_index *index, struct cs_limits limits, int write_lock);

/* It looks at each file of the cache, so is not for each file that is stored. */
struct cs_headroom cs_quota_measure(const struct cs_quota *quota);
/* What the two limits on size allow. Accepts NULL, for no limit. */
int64_t cs_quota_headroom(const struct cs_quota *quota);
/* How much others must give up, for the dataset to grow by `wanted` or to its own limit. */
uint64_t cs_quota_shortage(const struct cs_quota *quota, uint64_t wanted);

/* Replaces the claim, with one for `wanted` or all there is. What was taken is on the disk. */
int cs_quota_acquire(struct cs_quota *quota, uint64_t wanted);

/* False if the claim is too small, or others have filled the disk since. */
bool cs_quota_reserve(struct cs_quota *quota, uint64_t bytes);
/* With a negative number, takes whether there is room or not. */
void cs_quota_release(struct cs_quota *quota, int64_t bytes);
int64_t cs_quota_left(struct cs_quota *quota);

#endif
