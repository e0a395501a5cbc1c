/*
 * Changes a dataset's slots, for the holder of its write lock.
 *
 * Threads: cs_slots_swap() may overlap anything but cs_slots_close(), and makes no system call.
 * Calls of cs_slots_ensure() and cs_slots_map() must not overlap one another.
 */
#ifndef CACHESTORE_WRITE_SLOT_UPDATE_H
#define CACHESTORE_WRITE_SLOT_UPDATE_H

#include "cachestore/host/read/slots.h"

/* As cs_slots_map(), but makes a segment that is missing or damaged, and then returns 1. */
int cs_slots_ensure(struct cs_slots *slots, uint64_t id);

/* Whether an entry, whose id is provided, has bytes that are not cached. */
bool cs_slots_is_uncached(const struct cs_slots *slots, const struct cs_entry *entry);

/*
 * Points a mapped slot at `to`, if it still has the location `from`. The bytes there must have
 * been synced.
 */
bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to);

int cs_slots_sync(const struct cs_slots *slots);

/* Removes every segment that is not mapped: call it with every live id provided. */
int cs_slots_prune(const struct cs_slots *slots);

#endif
