/*
 * Tells what a dataset has of its partial files, which count as not cached. What cannot be read is
 * left out, so these functions have no errors. They need no lock.
 */
#ifndef CACHESTORE_SPACE_PARTIAL_USAGE_H
#define CACHESTORE_SPACE_PARTIAL_USAGE_H

#include "cachestore/host/read/index.h"

/* Returns whether there is a partial file. It stops at the first, however many there are. */
bool cs_partial_any(const struct cs_dataset *dataset);
/* Returns the bytes in the stored spans of a file, or 0 if the file is not partial. */
uint64_t cs_partial_bytes(const struct cs_dataset *dataset, const struct cs_entry *entry);
/* Returns the sum of those over an index, with hard links counted once. It looks at every name. */
uint64_t cs_partial_total(const struct cs_dataset *dataset, const struct cs_index *index);

#endif
