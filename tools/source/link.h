/*
 * Handles a source that was given through a symbolic link, such as /data/latest.
 *
 * The definition's source is where the link led at the last listing, so that a miss gets the file
 * that was listed. The path as it was given is stored beside that, under LINK_KEY, so that the next
 * fill can follow the link again.
 */
#ifndef TOOLS_SOURCE_LINK_H
#define TOOLS_SOURCE_LINK_H

#include <limits.h>

#include "cachestore/host/read/dataset.h"

#define LINK_KEY "source-link"

/* Makes a path absolute without resolving its links. Returns 0 or a negative errno. */
int link_absolute(char out[PATH_MAX], const char *path);
/*
 * Returns whether an operand is a path that leads through a symbolic link. If so, `out` is set as
 * link_absolute() sets it.
 */
bool link_find(char out[PATH_MAX], const char *operand);

/*
 * Sets `out` to the address that a new listing of the dataset should read, or reports why it
 * cannot. A dataset that is served in place keeps its own directory, wherever the link leads.
 */
bool link_follow(char out[PATH_MAX], const struct cs_definition *definition);

/*
 * Of the datasets that are served in place and were filled through `link`, reads the one that
 * changed last. Returns false if there is none.
 */
bool link_find_dataset(struct cs_dataset *out, const struct cs_cache *cache, const char *link);

#endif
