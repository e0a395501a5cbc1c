/*
 * Gives the engine a transfer for each file that an index lists and the cache lacks, and passes the
 * bytes to an ingest. Files that do not fit the ingest's quota are left out.
 */
#ifndef TOOLS_INGEST_MISSING_H
#define TOOLS_INGEST_MISSING_H

#include "cachestore/host/read/shard.h"
#include "cachestore/util/id_set.h"
#include "tools/ingest/ingest.h"
#include "tools/transfer/engine.h"

struct missing {
	struct transfer_queue queue; /* private */

	const struct cs_index *index;
	const struct cs_slots *slots;
	struct ingest *store;
	/* The members of these shards are fetched by range. Those of any other are left out. */
	const uint64_t *shards; /* sorted ids */
	size_t shard_count;
	const struct cs_id_set *only, *except; /* either may be NULL */

	/* The rest is private. */
	struct cs_scan scan;
	int scan_rc; /* the scan's latest result */
};

/* Starts the scan, and returns the queue for the engine. Set the public fields first. */
struct transfer_queue *missing_transfers(struct missing *missing);

/* The transfer of one file into an ingest. */
struct missing_item {
	struct transfer transfer;
	struct ingest_file file;
};

/*
 * Calls ingest_begin() for the entry at `position` in the index, and makes its transfer. *out is
 * the start of `size` bytes, of which those after the item are zero, and the caller frees it.
 * Returns 0, INGEST_NO_ROOM or an error.
 */
int missing_item_open(struct missing_item **out, size_t size, const struct cs_index *index,
		      uint64_t position, struct ingest *ingest);

#endif
