/* Empties slots and removes the packs that they named, in the order that is safe for readers. */
#include "cachestore/space/drop.h"

#include "cachestore/write/large_files.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/slot_update.h"

void cs_drop_file(struct cs_slots *slots, uint64_t id, uint32_t pack)
{
	const struct cs_slot empty = { .pack = CS_PACK_NONE };
	struct cs_slot slot;

	if (cs_slots_get(slots, id, &slot) == 0 && slot.pack == pack)
		cs_slots_swap(slots, id, slot, empty);
}

int cs_drop_pack(struct cs_slots *slots, uint32_t pack, const uint64_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		cs_drop_file(slots, ids[i], pack);
	return cs_pack_remove(slots->dataset, pack);
}

int cs_drop_large(struct cs_slots *slots, uint64_t id)
{
	cs_drop_file(slots, id, CS_PACK_LARGE);
	return cs_large_remove(slots->dataset, id);
}
