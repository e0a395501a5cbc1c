/*
 * A source that was given through a symbolic link. The definition has where that led at the last
 * listing as its source, so that misses get the listed files, and the path as given beside it.
 */
#ifndef TOOLS_SOURCE_LINK_H
#define TOOLS_SOURCE_LINK_H

#include <limits.h>

#include "cachestore/host/read/dataset.h"

#define LINK_KEY "source-link"

/* Makes a path absolute, and resolves nothing. */
int link_absolute(char out[PATH_MAX], const char *path);
/* Whether an operand is a path that leads through a link. If so, `out` is as link_absolute()'s. */
bool link_find(char out[PATH_MAX], const char *operand);

/*
 * Sets where a dataset's source is now, or reports why it cannot. A dataset that is served in place
 * stays with its own directory.
 */
bool link_follow(char out[PATH_MAX], const struct cs_definition *definition);

/* Reads the dataset in place that was last filled through a link. False if there is none. */
bool link_find_dataset(struct cs_dataset *out, const struct cs_cache *cache, const char *link);

#endif
