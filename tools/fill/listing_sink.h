/* The sink of a fill: gathers names into a listing, and sets aside the archives to be unpacked. */
#ifndef TOOLS_FILL_LISTING_SINK_H
#define TOOLS_FILL_LISTING_SINK_H

#include "tools/fill/group_access.h"
#include "tools/fill/shards.h"

struct collector {
	struct sink sink;
	struct cs_clashes clashes;
	struct fill *fill;
	uint64_t rules; /* as cs_shard_id() takes them */
	struct progress progress;
	_Atomic uint64_t files, skipped, links_leaving;
	struct judge judge;
	_Atomic uint64_t
		judged_parents[JUDGE_RECENT_DIRS]; /* hashes; a forgotten one comes again */

	pthread_mutex_t lock; /* guards the rest */
	struct cs_listing *listing;
	struct shards shards;
	int error;
};

/* These report their own errors. Release it either way. */
int collector_init(struct collector *collector, struct fill *fill);
void collector_release(struct collector *collector);

/* Records a shard whose members have been added. */
int collector_add_shard(struct collector *collector, const struct cs_shard *shard);

#endif
