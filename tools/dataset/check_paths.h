/* Checks that a dataset's source, prefix and cache are paths that can be used together. */
#ifndef TOOLS_DATASET_CHECK_PATHS_H
#define TOOLS_DATASET_CHECK_PATHS_H

#include "cachestore/host/read/dataset.h"

/*
 * Returns true if a fill may use these paths. Otherwise it reports the first problem. The paths
 * must be canonical, though the source may be a URL. It changes nothing on the disk.
 */
bool check_paths(const struct cs_cache *cache, const char *source, const char *prefix);

/* If the dataset is shared, warns of each directory above the cache that keeps its group out. */
void check_paths_for_sharing(const struct cs_cache *cache, const struct cs_definition *definition);

#endif
