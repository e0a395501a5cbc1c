#include "cachestore/host/read/slots.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"

#define SEGMENT_SIZE sizeof(struct cs_disk_segment)

int cs_slots_open(struct cs_slots *slots, const struct cs_dataset *dataset, uint64_t next_id,
		  bool writable)
{
	uint64_t count = next_id / CS_SEGMENT_SLOTS + 1;
	void *table = mmap(NULL, count * sizeof(void *), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (table == MAP_FAILED)
		return -errno;
	*slots = (struct cs_slots){ dataset, table, count, writable };
	return 0;
}

void cs_slots_close(struct cs_slots *slots)
{
	for (uint64_t i = 0; i < slots->count; i++)
		if (slots->segments[i])
			munmap(slots->segments[i], SEGMENT_SIZE);
	if (slots->count)
		munmap(slots->segments, slots->count * sizeof(void *));
	slots->count = 0;
}

static char *segment_path(char path[CS_PATH_MAX], const struct cs_slots *slots, uint64_t number)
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
	rc = cs_map((void **)&segment, segment_path(path, slots, number), SEGMENT_SIZE,
		    slots->writable ? PROT_READ | PROT_WRITE : PROT_READ);
	if (rc < 0)
		return rc == -ENOENT ? -EBADMSG : rc;
	rc = cs_header_check(&segment->header, CS_MAGIC_SLOTS, slots->dataset->uuid);
	if (rc == 0 && segment->number != number)
		rc = -EBADMSG;
	if (rc < 0)
		munmap(segment, SEGMENT_SIZE);
	else
		slots->segments[number] = segment;
	return rc;
}

int cs_slots_provide(struct cs_slots *slots, uint64_t id)
{
	int rc = cs_slots_map(slots, id);
	char path[CS_PATH_MAX];
	struct {
		struct cs_disk_header header;
		uint64_t number;
	} head;

	if (rc != -EBADMSG)
		return rc;
	head.header = cs_header_make(CS_MAGIC_SLOTS, slots->dataset->uuid);
	head.number = id / CS_SEGMENT_SLOTS;
	rc = cs_install(segment_path(path, slots, head.number), &head, sizeof(head), SEGMENT_SIZE,
			0);
	if (rc == 0)
		rc = cs_slots_map(slots, id);
	return rc < 0 ? rc : 1;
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

static struct cs_disk_slot *find_slot(const struct cs_slots *slots, uint64_t id)
{
	uint64_t number = id / CS_SEGMENT_SLOTS;
	struct cs_disk_segment *segment = number < slots->count ? slots->segments[number] : NULL;

	return segment ? &segment->slots[id % CS_SEGMENT_SLOTS] : NULL;
}

void cs_slots_prefetch(const struct cs_slots *slots, uint64_t id)
{
	__builtin_prefetch(find_slot(slots, id));
}

int cs_slots_get(const struct cs_slots *slots, uint64_t id, struct cs_slot *out)
{
	const struct cs_disk_slot *slot = find_slot(slots, id);
	uint64_t location;

	if (!slot)
		return -EAGAIN;
	location = slot->location;
	out->pack = location >> 32;
	out->offset = (location & UINT32_MAX) * CS_OFFSET_UNIT;
	out->checksum = slot->checksum;
	return 0;
}

static uint64_t location_of(struct cs_slot slot)
{
	return (uint64_t)slot.pack << 32 | slot.offset / CS_OFFSET_UNIT;
}

bool cs_slots_lack(const struct cs_slots *slots, const struct cs_entry *entry)
{
	struct cs_slot slot;

	return cs_entry_has_bytes(entry) && cs_slots_get(slots, entry->id, &slot) == 0 &&
	       slot.pack == CS_PACK_NONE;
}

bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to)
{
	struct cs_disk_slot *slot = find_slot(slots, id);
	uint64_t expected = location_of(from);

	/* An id has one content, so writers that race store the same checksum. */
	if (to.pack != CS_PACK_NONE)
		atomic_store_explicit(&slot->checksum, to.checksum, memory_order_relaxed);
	return atomic_compare_exchange_strong(&slot->location, &expected, location_of(to));
}

int cs_slots_sync(const struct cs_slots *slots)
{
	for (uint64_t i = 0; i < slots->count; i++)
		if (slots->segments[i] && msync(slots->segments[i], SEGMENT_SIZE, MS_SYNC) != 0)
			return -errno;
	return 0;
}

static int prune_name(const char *name, void *arg)
{
	const struct cs_slots *slots = arg;
	char path[CS_PATH_MAX], *end;
	uint64_t number = strtoull(name, &end, 16);

	if (*end == '\0' && number < slots->count && slots->segments[number])
		return 0;
	return cs_remove(cs_path(path, "%s/" CS_DIR_SLOTS "/%s", slots->dataset->dir, name));
}

int cs_slots_prune(const struct cs_slots *slots)
{
	char path[CS_PATH_MAX];

	return cs_each_name(cs_path(path, "%s/" CS_DIR_SLOTS, slots->dataset->dir), prune_name,
			    (void *)slots);
}
