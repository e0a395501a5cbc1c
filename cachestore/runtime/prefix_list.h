/* The launcher's side of cachestore/host/runtime/prefixes.h: it builds the list for a job. */
#ifndef CACHESTORE_RUNTIME_PREFIX_LIST_H
#define CACHESTORE_RUNTIME_PREFIX_LIST_H

#include "cachestore/host/runtime/prefixes.h"

struct cs_prefixes {
	size_t length;
	char text[64 << 10]; /* half of what the kernel takes in one variable */
};

void cs_prefixes_init(struct cs_prefixes *prefixes, const char *drives);

/* Ignores one that it has. -E2BIG: the list is full. */
int cs_prefixes_add(struct cs_prefixes *prefixes, const char *prefix);

#endif
