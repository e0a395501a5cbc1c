/*
 * Checks cached bytes in the shim: against their checksum, and by the dataset's checked set, whose
 * rules are in cachestore/host/runtime/checked_set.h. All calls may overlap.
 */
#ifndef SHIM_DATASET_CHECKED_H
#define SHIM_DATASET_CHECKED_H

#include "shim/dataset/dataset.h"
#include "shim/dataset/pack_io.h"

/*
 * Returns the dataset's checked set. The first call opens it, with the lock. If that fails, or the
 * set has been lost to a fault, the result is a closed set, so that every read is checked.
 */
const struct cs_checked_set *checked_set_of(struct dataset *dataset);

/* Removes from the checked set each file that starts within a range of a pack. */
void checked_forget(struct dataset *dataset, struct pack_range range);

/* Returns a time in nanoseconds, to take just before a read with RWF_NOWAIT. */
uint64_t checked_start_read(void);
/*
 * Whether such a read of `length` bytes was too quick to have come from a drive. Its success alone
 * does not show that: the kernel may start a read that ends before it looks again, as when the
 * thread is preempted.
 */
bool checked_read_was_quick(uint64_t started, size_t length);

/* Call this on finding that the cached bytes of the file `id` are wrong, or cannot be read. */
void checked_report_damage(struct dataset *dataset, uint64_t id);

#endif
