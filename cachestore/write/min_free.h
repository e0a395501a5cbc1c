/*
 * --min-free: the space that must stay free on a cache's disks. It is one of the limits that
 * cachestore/space/space.h describes, and lies here because the writers pick a drive by it.
 */
#ifndef CACHESTORE_WRITE_MIN_FREE_H
#define CACHESTORE_WRITE_MIN_FREE_H

#include "cachestore/host/read/dataset.h"

#define CS_MIN_FREE_PERCENT 5 /* the default */

/* At most one of the two is set. If both are 0, Larder writes until the disk refuses. */
struct cs_min_free {
	uint64_t bytes;
	double percent;
};

struct cs_min_free cs_min_free_of(const struct cs_definition *definition);

/*
 * Sets `out` to the space that is free beyond `min_free` on the file system of `path`. That is
 * negative if less than `min_free` is free.
 */
int cs_min_free_headroom(const char *path, struct cs_min_free min_free, int64_t *out);

/* Returns the bytes that a definition gives for a key such as CS_KEY_MAX_SIZE, or CS_UNLIMITED. */
int64_t cs_definition_size(const struct cs_definition *definition, const char *key);

#endif
