/*
 * Opens a file of a source directory, if that is still the listed version. This waits for
 * the source, so never call it with the lock. The errors are those of miss.h, with no warning.
 */
#ifndef SHIM_DATASET_SOURCE_FILE_H
#define SHIM_DATASET_SOURCE_FILE_H

#include "shim/dataset/content.h"

/* Returns a descriptor that is opened with `flags`. */
int source_file_open(const struct listed_file *listed, int flags);

/* Warns of such an error, unless the program would have met it without the shim. */
void source_file_warn(const struct listed_file *listed, int rc);

#endif
