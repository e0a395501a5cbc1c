/*
 * Opens and reads a file of a source directory, if that is still the listed version. These wait for
 * the source, so never call them with the lock. The errors are those of miss.h, with no warning.
 */
#ifndef SHIM_DATASET_SOURCE_FILE_H
#define SHIM_DATASET_SOURCE_FILE_H

#include "shim/dataset/content.h"
#include "shim/fd/private_fd.h"

/* Returns a descriptor that is opened with `flags`. */
int source_file_open(const struct listed_file *listed, int flags);
/* Returns the version of the file, as in enum cs_seen, or 0 if it cannot be had as listed. */
uint64_t source_file_version(const struct listed_file *listed);
/*
 * Reads some of the `length` bytes at `offset`, which must lie within the file, and returns how
 * many. It opens `kept` if that is closed. The caller closes it once no thread can be reading.
 */
long source_file_read(struct cs_private_fd *kept, const struct listed_file *listed, char *data,
		      size_t length, uint64_t offset);

/* Warns of such an error, unless the program would have met it without the shim. */
void source_file_warn(const struct listed_file *listed, int rc);

#endif
