/*
 * Chooses the packs and large files that a dataset gives up. There are three ways to free space:
 *
 * - A sweep removes the packs and large files in which nothing is live.
 * - A drop removes packs and large files whole, and their files become misses.
 * - A rewrite copies the wanted files out of a pack, and then removes it. The rest of the pack is
 *   its waste. Rewriting also separates shared files from private ones.
 *
 * liveness.h defines "live", "pinned", "shared" and "exposed".
 */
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
#include "cachestore/space/drop.h"
#include "cachestore/space/liveness.h"
#include "cachestore/space/pool_partition.h"
#include "cachestore/write/large_writer.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"

/* A pack is rewritten once a tenth of it is waste. */
#define WASTE_DIVISOR 10
/* A pack is small if it has less than an eighth of the usual size. */
#define SMALL_DIVISOR 8
/* Each refill adds a pack or two, however few files changed. Past this many, small ones merge. */
#define SMALL_PACKS_MAX 16
/*
 * A rewrite goes in rounds, each of which removes the packs that it has copied. That bounds the
 * extra space to about this fraction of the dataset, and the number of open packs too.
 */
#define ROUND_DIVISOR 16
#define ROUND_PACKS_MAX 64

struct reclaim {
	struct cs_liveness liveness;
	const struct cs_quota *quota;
	uint64_t goal;	/* the bytes to free */
	uint64_t freed; /* by the packs and large files that have been chosen so far */
	bool merges_small;
	bool needs_sweep; /* files have been dropped since the last scan */

	/* These exist only during a rewrite. */
	struct cs_pack_writer *writer;
	char *buffer;
};

/* The pack's files have been moved or dropped, and their slots synced. */
static int remove_pack(struct reclaim *r, struct cs_liveness_pack *pack)
{
	r->liveness.inventory.readers_affected = true;
	pack->size = 0;
	pack->live = 0;
	pack->shared = 0;
	return cs_drop_pack(r->liveness.slots, pack->number, NULL, 0);
}

static bool large_is_live(uint64_t id, void *liveness)
{
	return cs_liveness_find_large(liveness, id) != NULL;
}

/* Removes the segments, packs and large files in which nothing is live. It needs no free space. */
static int remove_unused(struct reclaim *r)
{
	struct cs_liveness *liveness = &r->liveness;
	/* A killed fill may have moved files out of a pack without syncing their slots. */
	int rc = cs_slots_sync(liveness->slots);

	if (rc == 0)
		rc = cs_slots_prune(liveness->slots);
	for (size_t i = 0; rc == 0 && i < liveness->pack_count; i++) {
		struct cs_liveness_pack *pack = &liveness->packs[i];

		if (pack->size > 0 && pack->live == 0)
			rc = remove_pack(r, pack);
	}
	if (rc < 0)
		return rc;
	rc = cs_large_prune(liveness->slots->dataset, large_is_live, liveness);
	if (rc > 0)
		liveness->inventory.readers_affected = true;
	return rc < 0 ? rc : 0;
}

static int sweep(struct reclaim *r)
{
	const int rc = cs_liveness_scan(&r->liveness);

	r->needs_sweep = false;
	if (rc < 0)
		return rc;
	return remove_unused(r);
}

static void drop_file(struct reclaim *r, uint64_t id, uint32_t pack, uint64_t size)
{
	cs_drop_file(r->liveness.slots, id, pack);
	r->liveness.inventory.freed_bytes += size;
	r->needs_sweep = true;
}

/* If the file is in a chosen pack, this copies it to a new pack or drops it. */
static int move_or_drop(struct cs_liveness *liveness, struct cs_liveness_file file, void *arg)
{
	const struct cs_entry *entry = file.entry;
	const struct cs_liveness_pack *pack;
	struct reclaim *r = arg;
	struct cs_slot slot;
	int rc;

	if (cs_slots_get(liveness->slots, entry->id, &slot) < 0)
		return 0;
	pack = cs_liveness_find_pack(liveness, slot.pack);
	if (!pack || !pack->chosen)
		return 0;
	if (pack->fd < 0 || !file.wanted) {
		drop_file(r, entry->id, slot.pack, entry->size);
		return 0;
	}
	rc = cs_read_at(pack->fd, r->buffer, entry->size, slot.offset);
	if (rc < 0)
		return rc;
	return cs_pack_writer_add(r->writer, entry->id, slot, r->buffer, entry->size);
}

static void unchoose(struct cs_liveness_pack *pack)
{
	if (pack->fd >= 0)
		close(pack->fd);
	pack->fd = -1;
	pack->chosen = false;
}

static void unchoose_all(struct reclaim *r)
{
	for (size_t i = 0; i < r->liveness.pack_count; i++)
		unchoose(&r->liveness.packs[i]);
}

/* Takes the files out of all the chosen packs, in one pass over the index, and removes those. */
static int remove_chosen(struct reclaim *r)
{
	int rc = cs_liveness_each(&r->liveness, move_or_drop, r);

	if (rc == 0 && r->writer)
		rc = cs_pack_writer_commit(r->writer);
	if (rc == 0)
		rc = cs_slots_sync(r->liveness.slots);
	for (size_t i = 0; rc == 0 && i < r->liveness.pack_count; i++) {
		struct cs_liveness_pack *pack = &r->liveness.packs[i];

		if (!pack->chosen)
			continue;
		unchoose(pack);
		rc = remove_pack(r, pack);
	}
	unchoose_all(r);
	return rc;
}

static uint64_t waste_of(const struct cs_liveness_pack *pack)
{
	return pack->size - MIN(pack->wanted, pack->size);
}

static void choose_to_drop(struct reclaim *r, struct cs_liveness_pack *pack)
{
	pack->chosen = true;
	r->freed += pack->size;
}

static int choose_to_copy(struct reclaim *r, struct cs_liveness_pack *pack)
{
	struct cs_pack opened;
	const int rc = cs_pack_open(&opened, r->liveness.slots->dataset, pack->number);

	if (rc != 0)
		return rc;
	pack->fd = opened.fd;
	pack->chosen = true;
	r->freed += waste_of(pack);
	return 0;
}

static uint64_t usual_pack_size(const struct reclaim *r)
{
	return cs_pack_writer_pack_size(r->liveness.inventory.cached_cost);
}

static bool is_small(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	return pack->live > 0 && pack->size < usual_pack_size(r) / SMALL_DIVISOR;
}

static uint64_t header_size(const struct cs_liveness_pack *pack)
{
	return roundup(sizeof(struct cs_disk_pack), pack->alignment);
}

static bool is_wasteful(const struct cs_liveness_pack *pack)
{
	return pack->live > 0 && waste_of(pack) > pack->size / WASTE_DIVISOR + header_size(pack);
}

static bool has_private_files(const struct cs_liveness_pack *pack)
{
	return pack->shared < pack->live;
}

/*
 * Returns whether the group may read the whole pack. Nothing records what a pack's waste once was,
 * and a chmod at the source turns a file's bytes into waste. So a pack with any waste may stay
 * exposed only if the source has no modes.
 */
static bool may_expose(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	if (pack->shared == 0 || has_private_files(pack))
		return false;
	if (pack->size == header_size(pack) + pack->live)
		return true;
	return pack->exposed && !cs_grants_are_recorded(&r->liveness.index->root);
}

static bool must_rewrite(const struct reclaim *r, const struct cs_liveness_pack *pack)
{
	return is_wasteful(pack) || (pack->shared > 0 && !may_expose(r, pack));
}

/*
 * Chooses the packs for one round of a rewrite, and returns how many, or an error.
 *
 * A dataset at its limit has no space for the copies. Then the round drops wasteful packs whole,
 * until the next round has space for a copy. Their files are fetched again, and each further round
 * leaves more space than the one before.
 */
static int choose_round(struct reclaim *r)
{
	const uint64_t fraction = r->liveness.inventory.cached_cost / ROUND_DIVISOR;
	const uint64_t most_bytes = MAX(fraction, usual_pack_size(r));
	/* The writer may leave two of the new packs partly filled. */
	int64_t headroom = cs_quota_headroom(r->quota) - 2 * CS_FILE_OVERHEAD;
	uint64_t copied_bytes = 0;
	int copies = 0, drops = 0;

	for (size_t i = 0; i < r->liveness.pack_count; i++) {
		struct cs_liveness_pack *pack = &r->liveness.packs[i];
		const int64_t cost = (int64_t)pack->wanted + CS_FILE_OVERHEAD;
		const bool is_required = must_rewrite(r, pack);

		if (!is_required && !(r->merges_small && is_small(r, pack)))
			continue;
		if (r->freed >= r->goal || copied_bytes >= most_bytes || copies == ROUND_PACKS_MAX)
			break;
		if (cost <= headroom) {
			int rc;

			/* The space of the dropped packs is free only once this round has ended. */
			if (drops > 0)
				break;
			rc = choose_to_copy(r, pack);
			if (rc < 0)
				return rc;
			headroom -= cost;
			copied_bytes += pack->wanted;
			copies++;
		} else if (copies == 0 && is_required && !pack->pinned) {
			choose_to_drop(r, pack);
			headroom += (int64_t)pack->size;
			drops++;
		}
	}
	return copies + drops;
}

static int rewrite_in_rounds(struct reclaim *r)
{
	for (;;) {
		int rc = choose_round(r);

		if (rc <= 0) {
			unchoose_all(r);
			return rc;
		}
		rc = remove_chosen(r);
		if (rc < 0)
			return rc;
	}
}

static int rewrite(struct reclaim *r)
{
	int rc = -ENOMEM;

	if (r->liveness.pack_count == 0)
		return 0;
	r->buffer = malloc(CS_LARGE_MIN);
	if (r->buffer)
		rc = cs_pack_writer_open(&r->writer, r->liveness.slots, usual_pack_size(r));
	if (rc == 0) {
		cs_pack_writer_share(r->writer, &r->liveness.shared);
		rc = rewrite_in_rounds(r);
	}
	cs_pack_writer_close(r->writer);
	r->writer = NULL;
	free(r->buffer);

	/*
	 * A full disk is no error here. The sweep removes the unfinished copy, and that space may
	 * be enough for what is left to fetch.
	 */
	r->liveness.inventory.lacked_space = rc == -ENOSPC || rc == -EDQUOT;
	if (r->liveness.inventory.lacked_space)
		return sweep(r);
	return rc;
}

static int set_pack_mode(const struct reclaim *r, struct cs_liveness_pack *pack, bool exposed)
{
	if (pack->size == 0 || pack->exposed == exposed)
		return 0;
	pack->exposed = exposed;
	return cs_pack_set_shared(r->liveness.slots->dataset, pack->number, exposed);
}

/*
 * Gives each pack and large file the mode that its content calls for. Unless this is `final`, a
 * pack that has only waste to hide stays exposed, so that the group's jobs can read on while it is
 * rewritten.
 */
static int set_modes(struct reclaim *r, bool final)
{
	struct cs_liveness *liveness = &r->liveness;
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < liveness->pack_count; i++) {
		struct cs_liveness_pack *pack = &liveness->packs[i];
		const bool stays_exposed = !final && pack->exposed && !has_private_files(pack);

		rc = set_pack_mode(r, pack, stays_exposed || may_expose(r, pack));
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

static int rewrite_and_set_modes(struct reclaim *r)
{
	int rc = set_modes(r, false);
	int final_rc;

	if (rc == 0)
		rc = rewrite(r);
	/* Packs with something to hide are made private even if they could not be rewritten. */
	final_rc = set_modes(r, true);
	return rc < 0 ? rc : final_rc;
}

/* Hands over the inventory and releases `r`. Returns `rc`, or else its own error. */
static int finish(struct reclaim *r, int rc, struct cs_inventory *out)
{
	if (rc == 0 && r->needs_sweep)
		rc = sweep(r);
	*out = r->liveness.inventory;
	cs_liveness_release(&r->liveness);
	return rc;
}

static size_t count_small_packs(const struct reclaim *r)
{
	size_t count = 0;

	for (size_t i = 0; i < r->liveness.pack_count; i++)
		if (is_small(r, &r->liveness.packs[i]))
			count++;
	return count;
}

int cs_reclaim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	       struct cs_inventory *out)
{
	struct reclaim r = {
		.liveness = { .index = index, .slots = slots },
		.quota = quota,
		.goal = UINT64_MAX,
	};
	int rc = sweep(&r);

	if (rc == 0) {
		r.merges_small = count_small_packs(&r) > SMALL_PACKS_MAX;
		rc = rewrite_and_set_modes(&r);
	}
	return finish(&r, rc, out);
}

static bool should_drop(const struct reclaim *r, bool wanted, bool pinned)
{
	if (r->freed >= r->goal)
		return false;
	if (r->liveness.keep)
		return !wanted;
	return !pinned || r->goal == CS_TRIM_ALL;
}

/* Drops whole packs, and then large files, each from the newest, until the goal is met. */
static int drop_whole(struct reclaim *r)
{
	struct cs_liveness *liveness = &r->liveness;
	bool any_chosen = false;
	int rc = 0;

	for (size_t i = liveness->pack_count; i > 0; i--) {
		struct cs_liveness_pack *pack = &liveness->packs[i - 1];

		if (pack->live > 0 && should_drop(r, pack->wanted > 0, pack->pinned)) {
			choose_to_drop(r, pack);
			any_chosen = true;
		}
	}
	for (size_t i = liveness->large_count; i > 0; i--) {
		const struct cs_liveness_large *large = &liveness->large[i - 1];

		/* This only empties the slot. The sweep below removes the file. */
		if (should_drop(r, large->wanted, large->pinned)) {
			drop_file(r, large->id, CS_PACK_LARGE, large->size);
			r->freed += large->size;
		}
	}
	if (any_chosen)
		rc = remove_chosen(r);
	if (rc == 0 && r->needs_sweep)
		rc = sweep(r);
	return rc;
}

/* Frees space from the files that are not in `keep`. What needs no copying goes first. */
static int drop_all_but(struct reclaim *r, const struct cs_id_set *keep)
{
	int rc;

	r->liveness.keep = keep;
	rc = sweep(r);
	if (rc == 0)
		rc = drop_whole(r);
	if (rc == 0)
		rc = rewrite(r);
	r->liveness.keep = NULL;
	return rc;
}

/* The owners of these files have them too, so the pool as a whole loses nothing. */
static int drop_copies_of_peers_files(struct reclaim *r)
{
	const struct cs_definition *definition = &r->liveness.slots->dataset->definition;
	struct cs_id_set partition;
	int rc = cs_pool_partition(&partition, definition, r->liveness.index);

	if (rc > 0)
		rc = drop_all_but(r, &partition);
	cs_id_set_release(&partition);
	return rc;
}

int cs_trim(const struct cs_index *index, struct cs_slots *slots, const struct cs_quota *quota,
	    uint64_t bytes, struct cs_inventory *out)
{
	struct reclaim r = {
		.liveness = { .index = index, .slots = slots },
		.quota = quota,
		.goal = bytes,
	};
	int rc = 0;

	if (bytes != CS_TRIM_ALL)
		rc = drop_copies_of_peers_files(&r);
	if (rc == 0)
		rc = sweep(&r);
	if (rc == 0)
		rc = drop_whole(&r);
	return finish(&r, rc, out);
}

int cs_trim_unlisted(const struct cs_index *index, struct cs_slots *slots,
		     const struct cs_quota *quota, const struct cs_id_set *keep, uint64_t bytes,
		     struct cs_inventory *out)
{
	struct reclaim r = {
		.liveness = { .index = index, .slots = slots },
		.quota = quota,
		.goal = bytes,
	};
	const int rc = drop_all_but(&r, keep);

	return finish(&r, rc, out);
}
