/*
 * The limits on a cache's space, and measurements to compare with them. Sizes are counted as du
 * counts them. What cannot be read is left out, so these functions have no errors.
 */
#ifndef CACHESTORE_SPACE_DISK_USAGE_H
#define CACHESTORE_SPACE_DISK_USAGE_H

#include "cachestore/write/min_free.h"

struct cs_limits {
	int64_t dataset; /* --max-size in bytes, or CS_UNLIMITED */
	int64_t cache;	 /* --cache-size, likewise */
	struct cs_min_free min_free;
};

/* Reads the limits that are stored with the cache and in a dataset's definition. */
struct cs_limits cs_limits_of(const struct cs_cache *cache, const struct cs_definition *definition);

/* These two look at every file on every drive, except that large files have a stored sum. */
uint64_t cs_disk_usage_of_dataset(const struct cs_cache *cache, const char *name);
uint64_t cs_disk_usage_of_cache(const struct cs_cache *cache);

/*
 * Returns the space that is free beyond `min_free`, summed over the writable drives. It is negative
 * only if every drive is below `min_free`.
 */
int64_t cs_disk_free(const struct cs_cache *cache, struct cs_min_free min_free);
/* Returns the same for the one drive that has most. */
int64_t cs_disk_free_in_one(const struct cs_cache *cache, struct cs_min_free min_free);

#endif
