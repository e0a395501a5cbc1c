/* The space that must stay free on a cache's disks, which each writer respects. */
#ifndef CACHESTORE_WRITE_MIN_FREE_H
#define CACHESTORE_WRITE_MIN_FREE_H

#include "cachestore/host/read/dataset.h"

#define CS_MIN_FREE_PERCENT 5

/* What must stay free of a disk. With both 0, Larder writes until the disk refuses. */
struct cs_min_free {
	uint64_t bytes;
	double percent;
};

struct cs_min_free cs_min_free_of(const struct cs_definition *definition);

/* What is free beyond the floor on the file system of `path`; negative if it is below that. */
int cs_min_free_headroom(const char *path, struct cs_min_free min_free, int64_t *out);

/* The bytes that a definition gives for a key such as CS_KEY_MAX_SIZE, or CS_UNLIMITED. */
int64_t cs_definition_size(const struct cs_definition *definition, const char *key);

#endif
