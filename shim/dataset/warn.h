/*
 * Tells the user what is wrong with a dataset. Each kind of warning is given once for each dataset,
 * in the life of a process. These calls may overlap.
 */
#ifndef SHIM_DATASET_WARN_H
#define SHIM_DATASET_WARN_H

#include "shim/dataset/dataset.h"

/* Warns that `what`, a part of the dataset in the cache, cannot be read. */
void mount_warn(const struct mount *mount, const char *what, int rc);
/* Warns of a file that is not cached and cannot be had. -ESTALE counts as a kind of its own. */
void mount_warn_miss(const struct mount *mount, const char *path, int rc, const char *why);
/* Warns that the prefix shows something other than the source. */
void mount_warn_covered(const struct mount *mount);
/* Warns that the source is gone, so that nothing can be checked against it. */
void mount_warn_absent(const struct mount *mount);

#endif
