/*
 * Maps and reads the slots. They are divided into segments, one file each, and a segment is mapped
 * when it is first needed. cachestore/write/slot_update.c changes them.
 */
#include "cachestore/host/read/slots.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

#define SEGMENT_SIZE sizeof(struct cs_disk_segment)

int cs_slots_open(struct cs_slots *slots, const struct cs_dataset *dataset, uint64_t next_id,
		  bool writable)
{
	const uint64_t count = next_id / CS_SEGMENT_SLOTS + 1;
	void *table = sys_allocate(count * sizeof(void *));

	if (!table)
		return -ENOMEM;
	*slots = (struct cs_slots){
		.dataset = dataset,
		.segments = table,
		.count = count,
		.writable = writable,
	};
	return 0;
}

void cs_slots_close(struct cs_slots *slots)
{
	for (uint64_t i = 0; i < slots->count; i++)
		if (slots->segments[i])
			SYS(munmap, slots->segments[i], SEGMENT_SIZE);
	if (slots->count)
		SYS(munmap, slots->segments, slots->count * sizeof(void *));
	slots->count = 0;
}

char *cs_slots_segment_path(char path[CS_PATH_MAX], const struct cs_slots *slots, uint64_t number)
{
	return cs_path(path, "%s/" CS_DIR_SLOTS "/%08" PRIx64, slots->dataset->dir, number);
}

int cs_slots_map(struct cs_slots *slots, uint64_t id)
{
	const uint64_t number = id / CS_SEGMENT_SLOTS;
	const int prot = slots->writable ? PROT_READ | PROT_WRITE : PROT_READ;
	struct cs_disk_segment *segment;
	char path[CS_PATH_MAX];
	int rc;

	if (number >= slots->count)
		return -EBADMSG;
	if (slots->segments[number])
		return 0;

	cs_slots_segment_path(path, slots, number);
	rc = cs_map((void **)&segment, path, SEGMENT_SIZE, prot);
	/* A segment is made before the index that needs it, so a missing one is damage. */
	if (rc < 0)
		return rc == -ENOENT ? -EBADMSG : rc;
	rc = cs_header_check(&segment->header, CS_MAGIC_SLOTS, slots->dataset->uuid);
	if (rc == 0 && segment->number != number)
		rc = -EBADMSG;
	if (rc < 0) {
		SYS(munmap, segment, SEGMENT_SIZE);
		return rc;
	}
	slots->segments[number] = segment;
	return 0;
}

struct cs_mapping cs_slots_mapping_at(const struct cs_slots *slots, const void *address)
{
	for (uint64_t i = 0; i < slots->count; i++) {
		const struct cs_mapping mapping = {
			.start = slots->segments[i],
			.length = SEGMENT_SIZE,
		};

		if (mapping.start && cs_mapping_has(mapping, address))
			return mapping;
	}
	return (struct cs_mapping){ 0 };
}

struct cs_disk_slot *cs_slots_find(const struct cs_slots *slots, uint64_t id)
{
	const uint64_t number = id / CS_SEGMENT_SLOTS;
	struct cs_disk_segment *segment;

	if (number >= slots->count)
		return NULL;
	segment = slots->segments[number];
	if (!segment)
		return NULL;
	return &segment->slots[id % CS_SEGMENT_SLOTS];
}

void cs_slots_prefetch(const struct cs_slots *slots, uint64_t id)
{
	__builtin_prefetch(cs_slots_find(slots, id));
}

int cs_slots_get(const struct cs_slots *slots, uint64_t id, struct cs_slot *out)
{
	const struct cs_disk_slot *slot = cs_slots_find(slots, id);
	uint64_t location;

	if (!slot)
		return -EAGAIN;
	/* A writer sets the checksum before the location, so they are read the other way round. */
	location = slot->location;
	out->pack = location >> 32;
	out->offset = (location & UINT32_MAX) * CS_OFFSET_UNIT;
	out->checksum = slot->checksum;
	return 0;
}
