/*
 * The slots: for each file id, where the file's bytes are, and their checksum. They are in shared
 * memory, so a reader finds the files that a running fill has stored so far.
 *
 * Threads: cs_slots_get() may overlap anything but cs_slots_close(), and makes no system call.
 * Calls of cs_slots_map() must not overlap one another.
 */
#ifndef CACHESTORE_HOST_READ_SLOTS_H
#define CACHESTORE_HOST_READ_SLOTS_H

#include "cachestore/host/base/mapping.h"
#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

/* Two pack numbers have a special meaning in a slot. */
#define CS_PACK_NONE 0		 /* the file is not cached */
#define CS_PACK_LARGE UINT32_MAX /* it is a large file, in no pack; see large.h */

struct cs_slot {
	uint32_t pack;
	uint64_t offset; /* in bytes from the start of the pack */
	uint64_t checksum;
};

/* A slot that names no pack but has an offset is not empty. It is damaged. */
static inline bool cs_slot_is_empty(struct cs_slot slot)
{
	return slot.pack == CS_PACK_NONE && slot.offset == 0;
}

struct cs_slots {
	const struct cs_dataset *dataset;
	struct cs_disk_segment *_Atomic *segments; /* each is NULL until it has been mapped */
	uint64_t count;				   /* of segments */
	bool writable;
};

/* Opens the slots of the ids below `next_id`, but maps none yet. `dataset` must outlive them. */
int cs_slots_open(struct cs_slots *slots, const struct cs_dataset *dataset, uint64_t next_id,
		  bool writable);
/* Accepts zeroed or closed slots. */
void cs_slots_close(struct cs_slots *slots);

/* Maps the segment that holds `id`, unless it is mapped. -EBADMSG: it is missing or damaged. */
int cs_slots_map(struct cs_slots *slots, uint64_t id);

/* Returns the mapped segment that contains `address`, or an empty mapping if none does. */
struct cs_mapping cs_slots_mapping_at(const struct cs_slots *slots, const void *address);

/* Has the processor load a slot that will soon be read. */
void cs_slots_prefetch(const struct cs_slots *slots, uint64_t id);
/* Reads a file's slot. -EAGAIN: its segment is not mapped yet; call cs_slots_map(). */
int cs_slots_get(const struct cs_slots *slots, uint64_t id, struct cs_slot *out);

/* The path of the segment with that number. */
char *cs_slots_segment_path(char path[CS_PATH_MAX], const struct cs_slots *slots, uint64_t number);
/* The slot as it is stored, or NULL if its segment is not mapped. */
struct cs_disk_slot *cs_slots_find(const struct cs_slots *slots, uint64_t id);

#endif
