/*
 * Tells the user what is wrong with a dataset. Each kind of warning is given once for each dataset,
 * in the life of a process. These calls may overlap.
 */
#ifndef SHIM_DATASET_WARN_H
#define SHIM_DATASET_WARN_H

#include "shim/dataset/dataset.h"

/* Warns that `what`, a part of the dataset in the cache, cannot be read. */
void warn_unreadable(const struct dataset *dataset, const char *what, int rc);
/* Warns of a file that is not cached and cannot be had. -ESTALE counts as a kind of its own. */
void warn_miss(const struct dataset *dataset, const char *path, int rc, const char *why);
/* Warns that the prefix shows something other than the source. */
void warn_overmounted(const struct dataset *dataset);
/* Warns that the source is gone, so that nothing can be checked against it. */
void warn_source_gone(const struct dataset *dataset);

#endif
