/*
 * Notices a thread that reads files in the order in which they lie in their pack, as tar or an
 * evaluation without shuffling does. Such a thread needs the kernel's readahead, or it would wait
 * for the drive at every file. Neither function makes a system call.
 */
#ifndef SHIM_DATASET_SEQUENTIAL_H
#define SHIM_DATASET_SEQUENTIAL_H

#include "shim/dataset/pack_io.h"

/* Notes that a file is read from the drive. */
void sequential_note_cold_read(struct pack_range file);

/*
 * Returns whether the thread has come to a file by reading in order. If so, `*reached` is the range
 * that has just come within the reach of the kernel's readahead. Its length may be 0.
 */
bool sequential_advance(struct pack_range file, struct pack_range *reached);

#endif
