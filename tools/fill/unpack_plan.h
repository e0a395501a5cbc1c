/* Decides how to get the missing members of each shard: from the spool, whole, or by range. */
#ifndef TOOLS_FILL_UNPACK_PLAN_H
#define TOOLS_FILL_UNPACK_PLAN_H

#include "cachestore/space/space.h"
#include "cachestore/write/missing_members.h"
#include "tools/fill/shards.h"

/* A shard that is in the spool already is in neither list. */
struct unpack_plan {
	struct cs_missing_members *members; /* NULL if the dataset has no shards */
	struct shards to_download;
	/*
	 * The sorted ids of the shards that lack too little for a download, or have no room for
	 * one.
	 */
	uint64_t *by_range;
	size_t by_range_count;
	bool has_deferred; /* some shard had no room to be downloaded */
};

/*
 * Plans for the missing members in `only`, or for all if that is NULL, within what is left of the
 * quota. `plan` starts out zeroed. Release it even if this fails.
 */
int unpack_plan_make(struct unpack_plan *plan, struct cs_space *space,
		     const struct cs_id_set *only);
/* Accepts a zeroed plan. */
void unpack_plan_release(struct unpack_plan *plan);

#endif
