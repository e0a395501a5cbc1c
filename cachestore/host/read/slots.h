/*
 * The slots: for each id, where the file's bytes are and what they sum to. They are shared memory,
 * so a reader profits from a fill that is still running.
 *
 * Threads: get and swap may overlap anything but close, and make no system call.
 * Calls of map and provide must not overlap one another.
 */
#ifndef CACHESTORE_HOST_READ_SLOTS_H
#define CACHESTORE_HOST_READ_SLOTS_H

#include "cachestore/host/base/mapping.h"
#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

#define CS_PACK_NONE 0		 /* the file is not cached */
#define CS_PACK_LARGE UINT32_MAX /* it stands alone; see large.h */

struct cs_slot {
	uint32_t pack;
	uint64_t offset;
	uint64_t checksum;
};

struct cs_slots {
	const struct cs_dataset *dataset;
	struct cs_disk_segment *_Atomic *segments;
	uint64_t count;
	bool writable;
};

/* Covers the ids below `next_id`. Maps no segment yet. `dataset` must outlive it. */
int cs_slots_open(struct cs_slots *slots, const struct cs_dataset *dataset, uint64_t next_id,
		  bool writable);
/* Accepts zeroed or closed slots. */
void cs_slots_close(struct cs_slots *slots);

/* Maps the segment that holds `id`. */
int cs_slots_map(struct cs_slots *slots, uint64_t id);
/* The same, but makes the segment if it is missing or damaged: 1 if so, else 0 or an error. */
int cs_slots_provide(struct cs_slots *slots, uint64_t id);

/* The mapped segment that has an address in it, or an empty mapping. */
struct cs_mapping cs_slots_mapping_at(const struct cs_slots *slots, const void *address);

/* Asks the processor for a slot that will soon be read. */
void cs_slots_prefetch(const struct cs_slots *slots, uint64_t id);
/* -EAGAIN: the segment is not mapped yet. */
int cs_slots_get(const struct cs_slots *slots, uint64_t id, struct cs_slot *out);
/* Whether an entry, whose id is provided, has bytes that are not cached. */
bool cs_slots_lack(const struct cs_slots *slots, const struct cs_entry *entry);
/*
 * Points a mapped slot at `to`, if it still has the location `from`. The bytes there must have
 * been synced.
 */
bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to);

int cs_slots_sync(const struct cs_slots *slots);
/* Removes every segment that is not mapped: call it with every live id provided. */
int cs_slots_prune(const struct cs_slots *slots);

#endif
