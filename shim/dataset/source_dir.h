/*
 * Looks at a dataset's source, where that is a directory. These calls may wait for a file server.
 */
#ifndef SHIM_DATASET_SOURCE_DIR_H
#define SHIM_DATASET_SOURCE_DIR_H

#include "shim/dataset/dataset.h"

/* Whether a real directory has any name in it. An empty one may be just a mount point. */
bool source_dir_has_names(const char *dir);
/* Whether the source seems to be there. An export that is not mounted looks empty. */
bool source_dir_exists(const struct dataset *dataset);
/*
 * Opens the source's file for a path below the prefix, under the lowest free number. For a mapped
 * dataset, the descriptor is a tagged one; see tagged_fd.h.
 */
int source_dir_open(const struct dataset *dataset, const char *path, int flags);

#endif
