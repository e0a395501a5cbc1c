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
	uint64_t number = id / CS_SEGMENT_SLOTS;
	struct cs_disk_segment *segment;
	char path[CS_PATH_MAX];
	int rc;

	if (number >= slots->count)
		return -EBADMSG;
	if (slots->segments[number])
		return 0;
	rc = cs_map((void **)&segment, cs_slots_segment_path(path, slots, number), SEGMENT_SIZE,
		    slots->writable ? PROT_READ | PROT_WRITE : PROT_READ);
	if (rc < 0)
		return rc == -ENOENT ? -EBADMSG : rc;
	rc = cs_header_check(&segment->header, CS_MAGIC_SLOTS, slots->dataset->uuid);
	if (rc == 0 && segment->number != number)
		rc = -EBADMSG;
	if (rc < 0)
		SYS(munmap, segment, SEGMENT_SIZE);
	else
		slots->segments[number] = segment;
	return rc;
}

struct cs_mapping cs_slots_mapping_at(const struct cs_slots *slots, const void *address)
{
	for (uint64_t i = 0; i < slots->count; i++) {
		const struct cs_mapping mapping = { slots->segments[i], SEGMENT_SIZE };

		if (mapping.start && cs_mapping_has(mapping, address))
			return mapping;
	}
	return (struct cs_mapping){ 0 };
}

struct cs_disk_slot *cs_slots_find(const struct cs_slots *slots, uint64_t id)
{
	uint64_t number = id / CS_SEGMENT_SLOTS;
	struct cs_disk_segment *segment = number < slots->count ? slots->segments[number] : NULL;

	return segment ? &segment->slots[id % CS_SEGMENT_SLOTS] : NULL;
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
	location = slot->location;
	out->pack = location >> 32;
	out->offset = (location & UINT32_MAX) * CS_OFFSET_UNIT;
	out->checksum = slot->checksum;
	return 0;
}
