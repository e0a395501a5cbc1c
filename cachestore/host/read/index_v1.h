/*
 * Reads an index of version 1, as release 0.1.0 wrote it. Each function does for such an index what
 * its namesake in index.h does. Private to index.c.
 */
#ifndef CACHESTORE_HOST_READ_INDEX_V1_H
#define CACHESTORE_HOST_READ_INDEX_V1_H

#include "cachestore/host/read/index.h"

/* Finds a name of 1 to NAME_MAX bytes. It also gets its position, unless `position` is NULL. */
int cs_index_v1_find(const struct cs_index *index, uint64_t dir, struct cs_bytes name,
		     struct cs_entry *out, uint64_t *position);

int cs_index_v1_seek(struct cs_scan *scan, uint64_t dir, struct cs_bytes name);
int cs_index_v1_step(struct cs_scan *scan);
int cs_index_v1_peek(struct cs_scan *scan, uint64_t position);

#endif
