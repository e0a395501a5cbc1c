/*
 * Decides which shards have room in the spool. A shard and its members are on the disk together
 * for a moment, so a shard needs more room than its own size.
 *
 * A fill downloads shards at two stages: to list their members, and to store them. Each stage has
 * its own kind of budget here.
 */
#ifndef CACHESTORE_SPACE_SHARD_BUDGET_H
#define CACHESTORE_SPACE_SHARD_BUDGET_H

#include "cachestore/space/space.h"

/* For listing. A shard that is kept stays in the spool until its members have been stored. */
struct cs_listing_budget {
	int64_t left;	  /* of the quota */
	int64_t keepable; /* the part of that which may go to shards that are kept */
};

/* Shards that are downloaded and listed together. */
struct cs_shard_batch {
	const struct cs_shard *shards;
	size_t count;
	bool kept;
};

/* Returns the room to ask for, to list shards of `total_bytes` and, with `keeps`, to keep them. */
uint64_t cs_listing_budget_wanted(uint64_t total_bytes, bool keeps);
/* Acquires that as a quota. If it cannot, the batches have one shard each, and none is kept. */
struct cs_listing_budget cs_listing_budget_acquire(struct cs_quota *quota, uint64_t total_bytes,
						   bool keeps);
/* Takes the next batch from the start of `shards`. It has at least one shard, however large. */
struct cs_shard_batch cs_listing_budget_next_batch(struct cs_listing_budget *budget,
						   const struct cs_shard *shards, size_t count);

/* For storing members. It plans how to spend the quota, and reserves nothing from it. */
struct cs_unpack_budget {
	struct cs_space *space;
	int64_t left;
	bool has_admitted; /* a shard is to be downloaded */
};

/* Returns the quota to ask for, to store files that cost `cost` and may have to be unpacked. */
uint64_t cs_unpack_budget_wanted(const struct cs_index *index, uint64_t cost);
struct cs_unpack_budget cs_unpack_budget_start(struct cs_space *space);
/* Counts the members of a shard that is in the spool already. */
void cs_unpack_budget_add_spooled(struct cs_unpack_budget *budget, uint64_t members_cost);
/*
 * Returns whether a shard may be downloaded, and if so counts it and its members. If not, the
 * quota records that a limit was reached. Set `has_no_other_way` if a member cannot be fetched by
 * range.
 */
bool cs_unpack_budget_admit(struct cs_unpack_budget *budget, uint64_t shard_size,
			    uint64_t members_cost, bool has_no_other_way);

#endif
