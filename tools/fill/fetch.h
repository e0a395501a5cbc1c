/* The second half of a fill: brings the dataset within its limits, and fetches what then fits. */
#ifndef TOOLS_FILL_FETCH_H
#define TOOLS_FILL_FETCH_H

#include "tools/fill/run.h"
#include "tools/ingest/ingest.h"

/* False if the cache could not be written, or the source was given up on. */
bool reclaim_and_fetch(struct fill *fill);

/* Its parts, which return an error of the cache. */

/* In fit.c. These keep the survey true. */

/* Forgets what is damaged, and returns the space of what is no longer listed. */
int fit_reclaim(struct fill *fill);
int fit_recount(struct fill *fill);
/*
 * Claims room for `wanted` more, and evicts from other datasets for that. If the dataset is over a
 * limit itself, it shrinks: first by what is not `listed`, if that is not NULL.
 */
int fit_limits(struct fill *fill, uint64_t wanted, const struct cs_id_set *listed);
/*
 * Gives up the dataset's own files until `needed` is left: those that are not listed, or else
 * any.
 */
int fit_room(struct fill *fill, uint64_t needed, const struct cs_id_set *listed);

/* In fetch.c: a store, and the progress of what goes into it. */

struct intake {
	struct ingest *store;
	struct progress progress;
};

/* `cost` is what is to be fetched, room allowing. */
int intake_open(struct intake *intake, struct fill *fill, uint64_t cost, double commit_seconds);
/* Adds to the fill's result. Returns `rc`, or else its own error. */
int intake_close(struct intake *intake, struct fill *fill, int rc);

/* In partition.c, for a dataset in a pool. */

/* Finds this node's share, which without a pool is empty. */
int partition_find(struct fill *fill);
/* Sets the result's counts of it, and the cost of what it lacks. */
int partition_count(struct fill *fill, uint64_t *missing_cost);
/* Wants just that, and makes room for it at the cost of the copies of other nodes' files. */
int partition_make_room(struct fill *fill);

/* In fetch_order.c: makes room for the files of the order, and fetches them or follows the job. */
int fetch_order(struct fill *fill, const struct read_order *order);

#endif
