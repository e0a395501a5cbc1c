/*
 * The slots: for each id, where the file's bytes are and what they sum to. They are shared memory,
 * so a reader profits from a fill that is still running.
 *
 * Threads: cs_slots_get() may overlap anything but cs_slots_close(), and makes no system call.
 * Calls of cs_slots_map() must not overlap one another.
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

/* The mapped segment that has an address in it, or an empty mapping. */
struct cs_mapping cs_slots_mapping_at(const struct cs_slots *slots, const void *address);

/* Asks the processor for a slot that will soon be read. */
void cs_slots_prefetch(const struct cs_slots *slots, uint64_t id);
/* -EAGAIN: the segment is not mapped yet. */
int cs_slots_get(const struct cs_slots *slots, uint64_t id, struct cs_slot *out);

/* The path of the segment with that number. */
char *cs_slots_segment_path(char path[CS_PATH_MAX], const struct cs_slots *slots, uint64_t number);
/* The slot as it is stored, or NULL if its segment is not mapped. */
struct cs_disk_slot *cs_slots_find(const struct cs_slots *slots, uint64_t id);

#endif
