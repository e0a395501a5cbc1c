/* Divides a quota between shards in the spool and the members that are unpacked from them. */
#include "cachestore/space/shard_budget.h"

#include <sys/param.h>

#include "cachestore/write/missing_members.h"

/* This much is downloaded at a time, and is listed while it may still be in the page cache. */
#define BATCH_BYTES_MAX (INT64_C(4) << 30)
/*
 * Members need room before their shard gives up its own. So a listing asks for a quarter more than
 * the shards take, and keeps them all only if an eighth of its quota stays free.
 */
#define WANTED_MARGIN_DIVISOR 4
#define NEEDED_MARGIN_DIVISOR 8
/* If not all shards can be kept, those that are get half the quota. The rest is for the others. */
#define KEPT_PART_DIVISOR 2
/* A shard is about as large as its members, and both are on the disk while it is unpacked. */
#define COPIES_WHILE_UNPACKING 2
/* A shard is worth a download if there is room for members of this fraction of its size. */
#define WORTHWHILE_DIVISOR 16

uint64_t cs_listing_budget_wanted(uint64_t total_bytes, bool keeps)
{
	if (keeps)
		return total_bytes + total_bytes / WANTED_MARGIN_DIVISOR;
	return MIN(total_bytes, (uint64_t)BATCH_BYTES_MAX);
}

struct cs_listing_budget cs_listing_budget_acquire(struct cs_quota *quota, uint64_t total_bytes,
						   bool keeps)
{
	struct cs_listing_budget budget = { 0 };

	if (cs_quota_acquire(quota, cs_listing_budget_wanted(total_bytes, keeps)) == 0)
		budget.left = cs_quota_left(quota);
	if (!keeps)
		return budget;
	if ((int64_t)total_bytes <= budget.left - budget.left / NEEDED_MARGIN_DIVISOR)
		budget.keepable = (int64_t)total_bytes;
	else
		budget.keepable = budget.left / KEPT_PART_DIVISOR;
	return budget;
}

struct cs_shard_batch cs_listing_budget_next_batch(struct cs_listing_budget *budget,
						   const struct cs_shard *shards, size_t count)
{
	int64_t bytes = (int64_t)shards[0].file.size;
	const bool kept = budget->keepable > 0 && bytes <= budget->keepable;
	const int64_t available = kept ? budget->keepable : budget->left;
	const int64_t most = MIN(available, BATCH_BYTES_MAX);
	size_t taken = 1;

	while (taken < count && bytes + (int64_t)shards[taken].file.size <= most) {
		bytes += (int64_t)shards[taken].file.size;
		taken++;
	}
	if (kept) {
		budget->keepable -= bytes;
		budget->left -= bytes;
	}
	return (struct cs_shard_batch){ .shards = shards, .count = taken, .kept = kept };
}

uint64_t cs_unpack_budget_wanted(const struct cs_index *index, uint64_t cost)
{
	return cs_shard_any(index) ? COPIES_WHILE_UNPACKING * cost : cost;
}

struct cs_unpack_budget cs_unpack_budget_start(struct cs_space *space)
{
	return (struct cs_unpack_budget){ .space = space, .left = cs_quota_left(&space->quota) };
}

void cs_unpack_budget_add_spooled(struct cs_unpack_budget *budget, uint64_t members_cost)
{
	budget->left -= (int64_t)members_cost;
}

/*
 * Returns whether a shard that does not fit may be downloaded all the same. A compressed shard can
 * only be downloaded whole, so one shard at a time may exceed the size limits while it is unpacked.
 * It may never break --min-free.
 *
 * The download must be worthwhile, or each refill of a full dataset would fetch a shard for a few
 * files. It is worthwhile if the quota has space for any one of these: a fair part of the shard,
 * all of its missing members, or more than the dataset has cached so far.
 */
static bool may_overdraw(const struct cs_unpack_budget *budget, int64_t size, int64_t members_cost)
{
	const struct cs_space *space = budget->space;
	const int64_t cached =
		(int64_t)(space->index->totals.bytes - space->inventory.missing_bytes);
	int64_t worthwhile = MIN(size / WORTHWHILE_DIVISOR, members_cost);

	worthwhile = MIN(worthwhile, cached + 1);
	if (budget->has_admitted || budget->left < worthwhile)
		return false;
	return cs_disk_free(space->dataset->cache, space->quota.limits.min_free) >=
	       size + MIN(budget->left, members_cost);
}

bool cs_unpack_budget_admit(struct cs_unpack_budget *budget, uint64_t shard_size,
			    uint64_t members_cost, bool has_no_other_way)
{
	const int64_t needed = (int64_t)(shard_size + members_cost);
	bool admitted = needed <= budget->left;

	if (!admitted && has_no_other_way)
		admitted = may_overdraw(budget, (int64_t)shard_size, (int64_t)members_cost);
	if (!admitted) {
		cs_quota_note_refusal(&budget->space->quota);
		return false;
	}
	budget->left -= needed;
	budget->has_admitted = true;
	return true;
}
