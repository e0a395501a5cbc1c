/*
 * Notices a thread that reads files in the order in which they lie in their pack, as tar or an
 * evaluation without shuffling does. The kernel's readahead is off for packs, and such a thread
 * would otherwise wait for the drive at every file.
 */
#ifndef SHIM_DATASET_SEQUENTIAL_H
#define SHIM_DATASET_SEQUENTIAL_H

#include "shim/dataset/pack_io.h"

/* Notes that a file is read from the drive. Returns true if the range `ahead` should be too. */
bool sequential_note_cold_read(struct pack_range file, struct pack_range *ahead);

#endif
