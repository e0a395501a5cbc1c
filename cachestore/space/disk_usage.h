/* How much of the disk a cache takes, as du counts it, and how much it may. */
#ifndef CACHESTORE_SPACE_DISK_USAGE_H
#define CACHESTORE_SPACE_DISK_USAGE_H

#include "cachestore/write/min_free.h"

struct cs_limits {
	int64_t dataset, cache; /* bytes, or CS_UNLIMITED */
	struct cs_min_free min_free;
};

struct cs_limits cs_limits_of(const struct cs_cache *cache, const struct cs_definition *definition);

/* All that belongs to the dataset of that name, on every drive. What cannot be read is left out. */
uint64_t cs_disk_usage_of_dataset(const struct cs_cache *cache, const char *name);
uint64_t cs_disk_usage_of_cache(const struct cs_cache *cache);

/* As cs_min_free_headroom(), for all writable drives. It is negative only if it is so for each. */
int64_t cs_disk_free(const struct cs_cache *cache, struct cs_min_free min_free);
/* And for the one that has most. */
int64_t cs_disk_free_in_one(const struct cs_cache *cache, struct cs_min_free min_free);

#endif
