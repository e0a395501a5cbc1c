/*
 * Looks at a dataset's source, where that is a directory. These calls may wait for a file server.
 */
#ifndef SHIM_DATASET_SOURCE_DIR_H
#define SHIM_DATASET_SOURCE_DIR_H

#include "shim/dataset/dataset.h"

/* Whether someone has put real files at a prefix. An empty directory is only a mount point. */
bool mount_prefix_is_real(const char *prefix);
/* Whether the source seems to be there. An export that is not mounted looks empty. */
bool mount_has_source(const struct mount *mount);
/* Opens the source's file for a path below the prefix. */
int mount_open_source(const struct mount *mount, const char *path, int flags);

#endif
