/* Stores the members of shards that the cache lacks. */
#ifndef TOOLS_FILL_UNPACK_H
#define TOOLS_FILL_UNPACK_H

#include "cachestore/write/missing_members.h"
#include "tools/fill/shards.h"
#include "tools/ingest/ingest.h"

/* Set the first, and zero the rest. */
struct unpack {
	struct fill *fill;

	struct cs_members *members;
	struct shards to_download;
	uint64_t *by_range; /* the ids of shards that lack too little to be worth that, or have no
			       room, in order */
	size_t by_range_count;
	int64_t room; /* that the plan has not spent */
	bool put_off; /* some shard had no room to be downloaded */
	_Atomic uint64_t stored;
	_Atomic uint64_t failed; /* members; each has been reported, or its shard */
};

/* These return an error of the cache. Release it either way. */

/* Decides how to get each shard's members. */
int unpack_plan(struct unpack *unpack);
/* Stores those of the shards in the spool, and removes each from there. */
int unpack_spooled(struct unpack *unpack, struct ingest *store, struct progress *progress);
void unpack_release(struct unpack *unpack);

#endif
