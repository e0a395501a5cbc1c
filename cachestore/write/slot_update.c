/*
 * Creates and removes slot segments, and changes the slots in them. A slot changes by a single
 * compare-and-swap of its location, so readers need no lock.
 */
#include "cachestore/write/slot_update.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cachestore/host/base/format.h"
#include "cachestore/util/fs.h"

/* Creates a segment in which every slot is empty, in place of any file that has its name. */
static int create_segment(const struct cs_slots *slots, uint64_t number)
{
	/* This is the start of a struct cs_disk_segment, which is too large for the stack. */
	const struct {
		struct cs_disk_header header;
		uint64_t number;
	} head = {
		.header = cs_header_make(CS_MAGIC_SLOTS, slots->dataset->uuid),
		.number = number,
	};
	char path[CS_PATH_MAX];

	cs_slots_segment_path(path, slots, number);
	return cs_install(path, &head, sizeof(head), sizeof(struct cs_disk_segment), 0);
}

int cs_slots_ensure(struct cs_slots *slots, uint64_t id)
{
	int rc = cs_slots_map(slots, id);

	if (rc != -EBADMSG)
		return rc;
	rc = create_segment(slots, id / CS_SEGMENT_SLOTS);
	if (rc == 0)
		rc = cs_slots_map(slots, id);
	return rc < 0 ? rc : 1;
}

static uint64_t encode_location(struct cs_slot slot)
{
	return ((uint64_t)slot.pack << 32) | (slot.offset / CS_OFFSET_UNIT);
}

bool cs_slots_is_uncached(const struct cs_slots *slots, const struct cs_entry *entry)
{
	struct cs_slot slot;

	if (!cs_entry_has_bytes(entry))
		return false;
	if (cs_slots_get(slots, entry->id, &slot) != 0)
		return false;
	return slot.pack == CS_PACK_NONE;
}

bool cs_slots_swap(struct cs_slots *slots, uint64_t id, struct cs_slot from, struct cs_slot to)
{
	struct cs_disk_slot *slot = cs_slots_find(slots, id);
	uint64_t expected = encode_location(from);

	/*
	 * The checksum is stored first, so a reader that sees the location also sees the checksum.
	 * That is harmless if the swap then fails, because an id only ever has one content, and so
	 * every writer stores the same checksum.
	 */
	if (to.pack != CS_PACK_NONE)
		atomic_store_explicit(&slot->checksum, to.checksum, memory_order_relaxed);
	return atomic_compare_exchange_strong(&slot->location, &expected, encode_location(to));
}

int cs_slots_sync(const struct cs_slots *slots)
{
	for (uint64_t i = 0; i < slots->count; i++) {
		struct cs_disk_segment *segment = slots->segments[i];

		if (segment && msync(segment, sizeof(*segment), MS_SYNC) != 0)
			return -errno;
	}
	return 0;
}

static int remove_unless_mapped(const char *name, void *arg)
{
	const struct cs_slots *slots = arg;
	char path[CS_PATH_MAX];
	char *end;
	const uint64_t number = strtoull(name, &end, 16);

	if (*end == '\0' && number < slots->count && slots->segments[number])
		return 0;
	return cs_remove(cs_path(path, "%s/" CS_DIR_SLOTS "/%s", slots->dataset->dir, name));
}

int cs_slots_prune(const struct cs_slots *slots)
{
	char path[CS_PATH_MAX];

	cs_path(path, "%s/" CS_DIR_SLOTS, slots->dataset->dir);
	return cs_each_name(path, remove_unless_mapped, (void *)slots);
}
