/* Removes the segments, packs and large files in which nothing is live. */
#include "cachestore/space/sweep.h"

#include "cachestore/space/drop.h"
#include "cachestore/write/large_files.h"
#include "cachestore/write/slot_update.h"

int cs_sweeper_remove_pack(struct cs_sweeper *sweeper, struct cs_liveness_pack *pack)
{
	sweeper->liveness.inventory.readers_affected = true;
	pack->size = 0;
	pack->live = 0;
	pack->shared = 0;
	return cs_drop_pack(sweeper->liveness.slots, pack->number, NULL, 0);
}

static enum cs_large_state state_of_large(uint64_t id, void *liveness)
{
	const struct cs_liveness_large *large = cs_liveness_find_large(liveness, id);

	if (!large)
		return CS_LARGE_ABSENT;
	return large->is_partial ? CS_LARGE_PARTIAL : CS_LARGE_COMPLETE;
}

static int remove_unused(struct cs_sweeper *sweeper)
{
	struct cs_liveness *liveness = &sweeper->liveness;
	/* A killed fill may have moved files out of a pack without syncing their slots. */
	int rc = cs_slots_sync(liveness->slots);

	if (rc == 0)
		rc = cs_slots_prune(liveness->slots);
	for (size_t i = 0; rc == 0 && i < liveness->pack_count; i++) {
		struct cs_liveness_pack *pack = &liveness->packs[i];

		if (pack->size > 0 && pack->live == 0)
			rc = cs_sweeper_remove_pack(sweeper, pack);
	}
	if (rc < 0)
		return rc;
	rc = cs_large_prune(liveness->slots->dataset, state_of_large, liveness);
	if (rc > 0)
		liveness->inventory.readers_affected = true;
	return rc < 0 ? rc : 0;
}

int cs_sweep(struct cs_sweeper *sweeper)
{
	const int rc = cs_liveness_scan(&sweeper->liveness);

	sweeper->needs_sweep = false;
	if (rc < 0)
		return rc;
	return remove_unused(sweeper);
}

void cs_sweeper_choose_to_drop(struct cs_sweeper *sweeper, struct cs_liveness_pack *pack)
{
	pack->chosen = true;
	sweeper->freed += pack->size;
}
