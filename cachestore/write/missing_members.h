/* Lists the members of shards that a fill has yet to store, in the order in which to read them. */
#ifndef CACHESTORE_WRITE_MISSING_MEMBERS_H
#define CACHESTORE_WRITE_MISSING_MEMBERS_H

#include "cachestore/host/read/shard.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/util/id_set.h"

/* Whether the index has any shard. */
bool cs_shard_any(const struct cs_index *index);

/* The members that are not cached, by shard and then by place. Memory is bounded. */
struct cs_members;

struct cs_member {
	uint64_t shard, locator, size;
	uint64_t position; /* for cs_index_at() */
};

/* Of those in `only`, unless that is NULL. */
int cs_members_open(struct cs_members **out, const struct cs_index *index,
		    const struct cs_slots *slots, const struct cs_id_set *only);
/* Accepts NULL. */
void cs_members_close(struct cs_members *members);
int cs_members_rewind(struct cs_members *members);
/* Returns 1 with a member, 0 at the end, or an error. */
int cs_members_next(struct cs_members *members, struct cs_member *out);

#endif
