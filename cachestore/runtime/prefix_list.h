/*
 * Builds the list of mapped prefixes that a launcher passes to a job in a variable.
 * cachestore/host/runtime/prefixes.h describes the text, and reads it.
 */
#ifndef CACHESTORE_RUNTIME_PREFIX_LIST_H
#define CACHESTORE_RUNTIME_PREFIX_LIST_H

#include "cachestore/host/runtime/prefixes.h"

struct cs_prefixes {
	size_t length;
	char text[64 << 10]; /* half of the kernel's limit on one environment variable */
};

/* Starts an empty list for the cache on `drives`, which is in the form that LARDER_CACHE has. */
void cs_prefixes_init(struct cs_prefixes *prefixes, const char *drives);

/* Adds a prefix, unless the list already has it. -E2BIG: the list is full. */
int cs_prefixes_add(struct cs_prefixes *prefixes, const char *prefix);

#endif
