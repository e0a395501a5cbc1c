/*
 * Lists the members of shards that a fill has yet to store. They are sorted by shard and then by
 * locator, so that the fill can read each shard once, from start to end. Memory use is bounded.
 *
 * Errors:  a negative errno.
 * Threads: calls on one list must not overlap.
 */
#ifndef CACHESTORE_WRITE_MISSING_MEMBERS_H
#define CACHESTORE_WRITE_MISSING_MEMBERS_H

#include "cachestore/host/read/shard.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

/* Returns whether the index has any shard. If it has none, there can be no members to list. */
bool cs_shard_any(const struct cs_index *index);

struct cs_missing_members;

struct cs_member {
	uint64_t shard, locator, size; /* as in the member's entry */
	uint64_t position;	       /* of that entry, for cs_index_at() */
};

/*
 * Lists the members that are not cached. Unless `only` is NULL, it lists only those whose ids are
 * in that set. The sort may spill to the dataset's scratch directory.
 */
int cs_missing_members_open(struct cs_missing_members **out, const struct cs_index *index,
			    const struct cs_slots *slots, const struct cs_id_set *only);
/* Accepts NULL. */
void cs_missing_members_close(struct cs_missing_members *members);
/* Goes back to the first member. */
int cs_missing_members_rewind(struct cs_missing_members *members);
/* Returns 1 with the next member, 0 at the end, or an error. */
int cs_missing_members_next(struct cs_missing_members *members, struct cs_member *out);

#endif
