/* How much of the disk a cache takes, as du counts it, and how much it may. */
#ifndef CACHESTORE_SPACE_SPACE_H
#define CACHESTORE_SPACE_SPACE_H

#include "cachestore/host/read/dataset.h"

#define CS_MIN_FREE_PERCENT 5

/* What must stay free of a disk. With both 0, Larder writes until the disk refuses. */
struct cs_min_free {
	uint64_t bytes;
	double percent;
};

struct cs_limits {
	int64_t dataset, cache; /* bytes, or CS_UNLIMITED */
	struct cs_min_free min_free;
};

struct cs_min_free cs_min_free_of(const struct cs_definition *definition);
struct cs_limits cs_limits_of(const struct cs_cache *cache, const struct cs_definition *definition);

/* All that belongs to the dataset of that name, on every drive. What cannot be read is left out. */
uint64_t cs_space_of_dataset(const struct cs_cache *cache, const char *name);
uint64_t cs_space_of_cache(const struct cs_cache *cache);

/* What is free beyond the floor on the file system of `path`; negative if it is below that. */
int cs_space_above(const char *path, struct cs_min_free floor, int64_t *out);
/* The same for the drives that can be written. It is negative only if each is below its floor. */
int64_t cs_space_free(const struct cs_cache *cache, struct cs_min_free floor);
/* And for the one that has most. */
int64_t cs_space_free_in_one(const struct cs_cache *cache, struct cs_min_free floor);

#endif
