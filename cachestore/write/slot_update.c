/*
 * Makes, changes and removes slots. A slot changes by one compare-and-swap on its location, so
 * readers need no lock.
 */
#include "cachestore/write/slot_update.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cachestore/host/base/format.h"
#include "cachestore/util/fs.h"

int cs_slots_ensure(struct cs_slots *slots, uint64_t id)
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
	rc = cs_install(cs_slots_segment_path(path, slots, head.number), &head, sizeof(head),
			sizeof(struct cs_disk_segment), 0);
	if (rc == 0)
		rc = cs_slots_map(slots, id);
	return rc < 0 ? rc : 1;
}

static uint64_t location_of(struct cs_slot slot)
{
	return (uint64_t)slot.pack << 32 | slot.offset / CS_OFFSET_UNIT;
}

bool cs_slots_is_uncached(const struct cs_slots *slots, const struct cs_entry *entry)
{
	struct cs_slot slot;

	return cs_entry_has_bytes(entry) && cs_slots_get(slots, entry->id, &slot) == 0 &&
	       slot.pack == CS_PACK_NONE;
}

bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to)
{
	struct cs_disk_slot *slot = cs_slots_find(slots, id);
	uint64_t expected = location_of(from);

	/* An id has one content, so writers that race store the same checksum. */
	if (to.pack != CS_PACK_NONE)
		atomic_store_explicit(&slot->checksum, to.checksum, memory_order_relaxed);
	return atomic_compare_exchange_strong(&slot->location, &expected, location_of(to));
}

int cs_slots_sync(const struct cs_slots *slots)
{
	for (uint64_t i = 0; i < slots->count; i++)
		if (slots->segments[i] &&
		    msync(slots->segments[i], sizeof(struct cs_disk_segment), MS_SYNC) != 0)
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
