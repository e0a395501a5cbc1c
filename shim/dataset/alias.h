/*
 * An alias is another path to the directory of a dataset in place, through a bind mount or a second
 * mount of the same export. Reads through an alias just go to the kernel, but a write must get a
 * dirty mark.
 */
#ifndef SHIM_DATASET_ALIAS_H
#define SHIM_DATASET_ALIAS_H

#include "shim/dataset/catalog.h"

/*
 * If a canonical path is an alias of something in a dataset, writes that thing's path under the
 * prefix to `out`, and returns true. `out` has SLAB_TEXT_SIZE bytes. If no dataset has an alias,
 * this makes system calls only once in each epoch.
 */
bool alias_resolve(const struct catalog *catalog, const char *path, char *out);

#endif
