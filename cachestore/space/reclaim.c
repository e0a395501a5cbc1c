#include "cachestore/space/reclaim.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/grants.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/space/liveness.h"
#include "cachestore/space/pool_partition.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"

/* A pack is rewritten once a tenth of it is waste. */
#define WASTE_DIVISOR 10
/* Each refill adds a pack or two, however few files changed. Past this many, small ones merge. */
#define SMALL_PACKS_MAX 16
/* The share of the dataset to copy before removing the originals, which bounds the extra space. */
#define ROUND_DIVISOR 16
#define ROUND_PACKS_MAX 64

struct reclaim {
	struct cs_liveness liveness;
	const struct cs_quota *quota;
	uint64_t goal, freed;
	bool merges_small;
	bool lost_some; /* of what was cached, so the survey is behind */
	struct cs_pack_writer *writer;
	char *buffer;
};

static const struct cs_liveness_pack *packs_end(const struct reclaim *r)
{
	return r->liveness.packs + r->liveness.pack_count;
}

static int remove_pack(struct reclaim *r, struct cs_liveness_pack *pack)
{
	r->liveness.inventory.readers_affected = true;
	pack->size = pack->live = pack->shared = 0;
	return cs_pack_remove(r->liveness.slots->dataset, pack->number);
}

static bool large_is_live(uint64_t id, void *liveness)
{
	return cs_liveness_find_large(liveness, id);
}

/* Needs no free space. A killed fill may have moved files and not synced their slots. */
static int remove_unused(struct reclaim *r)
{
	struct cs_liveness *liveness = &r->liveness;
	int rc = cs_slots_sync(liveness->slots) ?: cs_slots_prune(liveness->slots);

	for (struct cs_liveness_pack *pack = r->liveness.packs; pack != packs_end(r); pack++)
		if (rc == 0 && pack->size > 0 && pack->live == 0)
			rc = remove_pack(r, pack);
	if (rc == 0)
		rc = cs_large_prune(liveness->slots->dataset, large_is_live, liveness);
	liveness->inventory.readers_affected |= rc > 0;
	return MIN(rc, 0);
}

static int sweep(struct reclaim *r)
{
	r->lost_some = false;
	return cs_liveness_scan(&r->liveness) ?: remove_unused(r);
}

static int move_or_forget(struct cs_liveness *liveness, struct cs_liveness_file file, void *arg)
{
	const struct cs_entry *entry = file.entry;
	const struct cs_liveness_pack *pack;
	struct reclaim *r = arg;
	struct cs_slot slot;

	if (cs_slots_get(liveness->slots, entry->id, &slot) < 0)
		return 0;
	pack = cs_liveness_find_pack(liveness, slot.pack);
	if (!pack || !pack->chosen)
		return 0;
	if (pack->fd >= 0 && file.wanted)
		return cs_read_at(pack->fd, r->buffer, entry->size, slot.offset)
			       ?: cs_pack_writer_add(r->writer, entry->id, slot, r->buffer,
						     entry->size);
	cs_slots_swap(liveness->slots, entry->id, slot, (struct cs_slot){ 0 });
	liveness->inventory.freed_bytes += entry->size;
	r->lost_some = true;
	return 0;
}

/* Takes the files out of the chosen packs, and removes those, unless `rc` is an error. */
static int retire_chosen(struct reclaim *r, int rc)
{
	if (rc == 0)
		rc = cs_liveness_each(&r->liveness, move_or_forget, r);
	if (rc == 0 && r->writer)
		rc = cs_pack_writer_commit(r->writer);
	if (rc == 0)
		rc = cs_slots_sync(r->liveness.slots);
	for (struct cs_liveness_pack *pack = r->liveness.packs; pack != packs_end(r); pack++) {
		if (pack->fd >= 0)
			close(pack->fd);
		if (pack->chosen && rc == 0)
			rc = remove_pack(r, pack);
		pack->fd = -1;
		pack->chosen = false;
	}
	return rc;
}

static void choose_to_drop(struct reclaim *r, struct cs_liveness_pack *pack)
{
	pack->chosen = true;
	r->freed += pack->size;
}

static int choose_to_copy(struct reclaim *r, struct cs_liveness_pack *pack)
{
	struct cs_pack opened;
	int rc = cs_pack_open(&opened, r->liveness.slots->dataset, pack->number);

	if (rc != 0)
		return rc;
	pack->fd = opened.fd;
	pack->chosen = true;
	r->freed += pack->size - MIN(pack->wanted, pack->size);
	return 0;
}

static uint64_t pack_size(const struct reclaim *r)
{
	return cs_pack_writer_pack_size(r->liveness.inventory.cached_cost);
}

static bool is_small(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	return pack->live > 0 && pack->size < pack_size(r) / 8;
}

static uint64_t head_size(const struct cs_liveness_pack *pack)
{
	return roundup(sizeof(struct cs_disk_pack), pack->alignment);
}

static bool is_wasteful(const struct cs_liveness_pack *pack)
{
	return pack->live > 0 && pack->size - MIN(pack->wanted, pack->size) >
					 pack->size / WASTE_DIVISOR + head_size(pack);
}

static bool has_private_files(const struct cs_liveness_pack *pack)
{
	return pack->shared < pack->live;
}

/*
 * Nothing says what a pack's waste once was, and a chmod turns a file's bytes into waste. Only
 * where the source has no modes may a pack stay open with some.
 */
static bool may_expose(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	if (pack->shared == 0 || has_private_files(pack))
		return false;
	return pack->size == head_size(pack) + pack->live ||
	       (pack->exposed && !cs_grants_are_recorded(&r->liveness.index->root));
}

static bool must_rewrite(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	return is_wasteful(pack) || (pack->shared > 0 && !may_expose(r, pack));
}

/*
 * Chooses the next packs to rewrite, and returns how many. At its limit a dataset has no room for
 * the copies, so first a pack goes whole: that is fetched again, and each round leaves more room.
 */
static int choose_round(struct reclaim *r)
{
	const uint64_t most = MAX(r->liveness.inventory.cached_cost / ROUND_DIVISOR, pack_size(r));
	int64_t spare = cs_quota_headroom(r->quota) - 2 * CS_FILE_OVERHEAD;
	uint64_t copied = 0;
	int copies = 0, drops = 0, rc = 0;

	for (struct cs_liveness_pack *pack = r->liveness.packs; pack != packs_end(r); pack++) {
		const int64_t cost = (int64_t)pack->wanted + CS_FILE_OVERHEAD;

		if (!must_rewrite(r, pack) && !(r->merges_small && is_small(r, pack)))
			continue;
		if (rc < 0 || r->freed >= r->goal || copied >= most || copies == ROUND_PACKS_MAX ||
		    (drops > 0 && cost <= spare))
			break;
		if (cost <= spare) {
			rc = choose_to_copy(r, pack);
			spare -= cost;
			copied += pack->wanted;
			copies++;
		} else if (copies == 0 && must_rewrite(r, pack) && !pack->pinned) {
			choose_to_drop(r, pack);
			spare += (int64_t)pack->size;
			drops++;
		}
	}
	return rc < 0 ? rc : copies + drops;
}

static int rewrite(struct reclaim *r)
{
	int rc;

	if (r->liveness.pack_count == 0)
		return 0;
	r->buffer = malloc(CS_LARGE_MIN);
	rc = r->buffer ? cs_pack_writer_open(&r->writer, r->liveness.slots, pack_size(r)) : -ENOMEM;
	if (rc == 0)
		cs_pack_writer_share(r->writer, &r->liveness.shared);
	while (rc == 0 && (rc = choose_round(r)) != 0)
		rc = retire_chosen(r, MIN(rc, 0));
	cs_pack_writer_close(r->writer);
	r->writer = NULL;
	free(r->buffer);

	/* The space that the unfinished copy took may be enough for what is left to fetch. */
	r->liveness.inventory.lacked_space = rc == -ENOSPC || rc == -EDQUOT;
	return r->liveness.inventory.lacked_space ? sweep(r) : rc;
}

static int expose_pack(const struct reclaim *r, struct cs_liveness_pack *pack, bool exposed)
{
	if (pack->size == 0 || pack->exposed == exposed)
		return 0;
	pack->exposed = exposed;
	return cs_pack_set_shared(r->liveness.slots->dataset, pack->number, exposed);
}

/*
 * Gives each pack and large file the mode that its content calls for. Unless this is `final`, a
 * pack that has only waste to hide stays open, so that members' jobs can read on while it is
 * rewritten.
 */
static int set_modes(struct reclaim *r, bool final)
{
	struct cs_liveness *liveness = &r->liveness;
	int rc = 0;

	for (struct cs_liveness_pack *pack = liveness->packs; rc == 0 && pack != packs_end(r);
	     pack++) {
		const bool lingers = !final && pack->exposed && !has_private_files(pack);

		rc = expose_pack(r, pack, lingers || may_expose(r, pack));
	}
	for (size_t i = 0; rc == 0 && i < liveness->large_count; i++) {
		struct cs_liveness_large *large = &liveness->large[i];

		if (large->exposed != large->shared)
			rc = cs_large_set_shared(liveness->slots->dataset, large->id,
						 large->shared);
		large->exposed = large->shared;
	}
	return rc;
}

/* The modes are set even if the packs could not be rewritten. */
static int rewrite_and_share(struct reclaim *r)
{
	const int rc = set_modes(r, false) ?: rewrite(r);
	const int closed = set_modes(r, true);

	return rc ?: closed;
}

static int conclude(struct reclaim *r, int rc, struct cs_inventory *out)
{
	if (rc == 0 && r->lost_some)
		rc = sweep(r);
	*out = r->liveness.inventory;
	cs_liveness_release(&r->liveness);
	return rc;
}

int cs_reclaim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	       struct cs_inventory *out)
{
	struct reclaim r = { { index, slots }, quota, .goal = UINT64_MAX };
	int rc = sweep(&r);
	size_t small = 0;

	for (const struct cs_liveness_pack *pack = r.liveness.packs; pack != packs_end(&r); pack++)
		small += is_small(&r, pack);
	r.merges_small = small > SMALL_PACKS_MAX;
	return conclude(&r, rc ?: rewrite_and_share(&r), out);
}

/* Only empties its slot. The next sweep removes the file. */
static void drop_large(struct reclaim *r, const struct cs_liveness_large *large)
{
	cs_slots_swap(r->liveness.slots, large->id, (struct cs_slot){ CS_PACK_LARGE },
		      (struct cs_slot){ 0 });
	r->liveness.inventory.freed_bytes += large->size;
	r->freed += large->size;
	r->lost_some = true;
}

static bool may_go(const struct reclaim *r, bool wanted, bool pinned)
{
	if (r->freed >= r->goal)
		return false;
	return r->liveness.listed ? !wanted : !pinned || r->goal == CS_TRIM_ALL;
}

/* Drops what needs no copying. */
static int drop(struct reclaim *r)
{
	struct cs_liveness *liveness = &r->liveness;
	bool any = false;

	for (size_t i = liveness->pack_count; i-- > 0;) {
		struct cs_liveness_pack *pack = &liveness->packs[i];

		if (pack->live > 0 && may_go(r, pack->wanted > 0, pack->pinned)) {
			choose_to_drop(r, pack);
			any = true;
		}
	}
	for (size_t i = liveness->large_count; i-- > 0;)
		if (may_go(r, liveness->large[i].wanted, liveness->large[i].pinned))
			drop_large(r, &liveness->large[i]);
	return (any ? retire_chosen(r, 0) : 0) ?: r->lost_some ? sweep(r) : 0;
}

/* Another node has these too, so the pool loses nothing by them. */
static int drop_copies(struct reclaim *r)
{
	struct cs_liveness *liveness = &r->liveness;
	struct cs_id_set share;
	int rc = cs_pool_partition(&share, &liveness->slots->dataset->definition, liveness->index);

	liveness->listed = &share;
	if (rc > 0)
		rc = sweep(r) ?: drop(r) ?: rewrite(r);
	liveness->listed = NULL;
	cs_id_set_release(&share);
	return rc;
}

int cs_trim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	    uint64_t bytes, struct cs_inventory *out)
{
	struct reclaim r = { { index, slots }, quota, bytes };
	const int rc = bytes == CS_TRIM_ALL ? 0 : drop_copies(&r);

	return conclude(&r, rc ?: sweep(&r) ?: drop(&r), out);
}

int cs_trim_unlisted(const struct cs_index *index, struct cs_slots *slots,
		     const struct cs_quota *quota, const struct cs_id_set *listed, uint64_t bytes,
		     struct cs_inventory *out)
{
	struct reclaim r = { { index, slots, listed }, quota, bytes };

	return conclude(&r, sweep(&r) ?: drop(&r) ?: rewrite(&r), out);
}
