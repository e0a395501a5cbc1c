/*
 * Frees the space of one dataset, for `larder evict` and `larder rm`.
 *
 * Both functions wait for the dataset's write lock. They set *freed to the bytes by which the
 * dataset shrank on the disk, or report an error and return false.
 */
#ifndef TOOLS_DATASET_EVICT_H
#define TOOLS_DATASET_EVICT_H

#include "cachestore/host/read/cache.h"

/* Frees all of the dataset's cached bytes, and keeps its index. */
bool dataset_evict(const struct cs_cache *cache, const char *name, const char *prefix,
		   uint64_t *freed);

/* Removes the dataset from the cache. It refuses one that a job has pinned. */
bool dataset_remove(const struct cs_cache *cache, const char *name, const char *prefix,
		    uint64_t *freed);

#endif
