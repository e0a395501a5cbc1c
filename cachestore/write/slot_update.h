/*
 * Changes a dataset's slots. The caller holds the dataset's write lock.
 *
 * Errors:  a negative errno.
 * Threads: cs_slots_swap() may overlap anything but cs_slots_close(), and makes no system call.
 *          Calls of cs_slots_ensure() and cs_slots_map() must not overlap one another.
 */
#ifndef CACHESTORE_WRITE_SLOT_UPDATE_H
#define CACHESTORE_WRITE_SLOT_UPDATE_H

#include "cachestore/host/read/slots.h"

/*
 * Maps the segment that has the slot of `id`, and returns 0. If the segment is missing or damaged,
 * it first creates an empty one, and returns 1.
 */
int cs_slots_ensure(struct cs_slots *slots, uint64_t id);

/* Returns whether an entry has bytes to cache, and its slot is empty. The slot must be mapped. */
bool cs_slots_is_uncached(const struct cs_slots *slots, const struct cs_entry *entry);

/*
 * Sets the slot of `id` to `to`, but only if it still has the location in `from`, and returns
 * whether it did. The slot must be mapped. The bytes at `to` must have been synced, because the
 * kernel may write the slot to the disk at any moment.
 */
bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to);

/* Makes all changes to the mapped segments durable. */
int cs_slots_sync(const struct cs_slots *slots);

/* Removes every segment that is not mapped. So map the slot of every id that is in use first. */
int cs_slots_prune(const struct cs_slots *slots);

#endif
