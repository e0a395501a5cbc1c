/* Checks that a dataset's source, prefix and cache keep out of each other's way. */
#ifndef TOOLS_DATASET_CHECK_PATHS_H
#define TOOLS_DATASET_CHECK_PATHS_H

#include "cachestore/host/read/dataset.h"

/*
 * The paths are canonical; the source may be a URL. Reports the first problem, and changes
 * nothing.
 */
bool check_paths(const struct cs_cache *cache, const char *source, const char *prefix);

/* Warns if a directory above the cache keeps out the group that a dataset is shared with. */
void check_paths_for_sharing(const struct cs_cache *cache, const struct cs_definition *definition);

#endif
