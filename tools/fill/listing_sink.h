/* The sink of a fill: gathers names into a listing, and sets aside the archives to be unpacked. */
#ifndef TOOLS_FILL_LISTING_SINK_H
#define TOOLS_FILL_LISTING_SINK_H

#include "tools/fill/group_access.h"
#include "tools/fill/shards.h"

struct listing_sink {
	struct sink sink;
	struct cs_clashes clashes;
	struct fill *fill;
	uint64_t rules; /* as cs_shard_id() takes them */
	struct progress progress;
	_Atomic uint64_t files, skipped, links_leaving;
	struct group_access judge;
	_Atomic uint64_t
		judged_parents[GROUP_ACCESS_RECENT_DIRS]; /* hashes; a forgotten one comes again */

	pthread_mutex_t lock; /* guards the rest */
	struct cs_listing *listing;
	struct shards shards;
	int error;
};

/* These report their own errors. Release it either way. */
int listing_sink_init(struct listing_sink *collector, struct fill *fill);
void listing_sink_release(struct listing_sink *collector);

/* Records a shard whose members have been added. */
int listing_sink_add_shard(struct listing_sink *collector, const struct cs_shard *shard);

#endif
