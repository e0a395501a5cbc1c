/*
 * All that cachestore/ and the shim know about a dataset's source.
 *
 * A source is either a path, which the kernel can open, or an address that only the tools
 * understand. The shim asks the agent for every file of the second kind, so a new URL scheme needs
 * no change outside tools/.
 */
#ifndef CACHESTORE_HOST_READ_SOURCE_H
#define CACHESTORE_HOST_READ_SOURCE_H

#include <string.h>

#include "cachestore/host/read/dataset.h"

/* Whether a source, as it is stored, is a directory or an archive in a mounted file system. */
static inline bool cs_source_is_path(const char *source)
{
	return *source == '/';
}

/* Whether a dataset is served at its source's own path. Otherwise it is mapped. */
static inline bool cs_is_in_place(const char *source, const char *prefix)
{
	return strcmp(source, prefix) == 0;
}

/* The same, from a definition that has both. */
static inline bool cs_definition_is_in_place(const struct cs_definition *definition)
{
	return cs_is_in_place(cs_definition_get(definition, CS_KEY_SOURCE, NULL),
			      cs_definition_get(definition, CS_KEY_PREFIX, NULL));
}

#endif
