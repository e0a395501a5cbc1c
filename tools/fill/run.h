/* The state of one fill, which its steps share. Each step reports its own errors. */
#ifndef TOOLS_FILL_RUN_H
#define TOOLS_FILL_RUN_H

#include "cachestore/indexer/update.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/write/spool.h"
#include "tools/fill/fill.h"
#include "tools/transfer/engine.h"

struct fill {
	const struct fill_request *request;
	struct fill_result *result;
	const char *prefix, *address;
	const char *archive; /* its name in the source, if the address is an archive's */
	struct timespec started;
	struct source *source;
	struct peers *peers; /* or NULL */
	struct tuner tuner;
	struct cs_update update;
	struct cs_spool spool;
	int lease;
	uint32_t purpose; /* as cs_write_lock_wait() takes it */

	/* While it fetches. */
	struct cs_slots slots;
	struct cs_quota room;
	struct cs_inventory survey;
	struct cs_id_set ordered;	/* the files of the order that have been tried */
	struct cs_id_set share;		/* in a pool, this node's files */
	const struct cs_id_set *wanted; /* no others are fetched, but by the order; NULL for all */
	uint64_t wanted_cost;		/* of those that are missing */

	/* Files that change between the listing and their fetch get one more listing. */
	bool last_round;
	uint64_t changed;
	bool gave_up; /* on the source */
};

/* The job that the steps have in common. */
static inline struct engine_job fill_job(struct fill *fill, struct transfer_queue *orders,
					 struct progress *progress)
{
	return (struct engine_job){
		.source = fill->source,
		.tuning = &fill->request->tuning,
		.tuner = &fill->tuner,
		.orders = orders,
		.progress = progress,
		.peers = fill->peers,
		.changes_are_failures = fill->last_round,
	};
}

/* Sets `room` up under the request's limits, with nothing claimed. */
static inline void fill_init_room(struct fill *fill)
{
	cs_quota_init(&fill->room, &fill->update.dataset, cs_update_index(&fill->update),
		      cs_limits_of(fill->request->cache, &fill->request->definition), fill->lease);
}

static inline void fill_add_result(struct fill *fill, const struct engine_result *result)
{
	fill->result->failed_files += result->failed;
	fill->changed += result->changed;
	fill->gave_up |= result->gave_up;
}

#endif
