/*
 * Orders for the files that an index has and the cache lacks, whose bytes go to a store with
 * room for them.
 */
#ifndef TOOLS_INGEST_MISSING_H
#define TOOLS_INGEST_MISSING_H

#include "cachestore/host/read/shard.h"
#include "cachestore/util/id_set.h"
#include "tools/ingest/ingest.h"
#include "tools/transfer/engine.h"

struct missing {
	struct transfer_queue orders;
	const struct cs_index *index;
	const struct cs_slots *slots;
	struct ingest *store;
	/* Members are left out, but for those of these shards, which are fetched by range. */
	const uint64_t *shards; /* in order */
	size_t shard_count;
	const struct cs_id_set *only, *except; /* either may be NULL */

	struct cs_scan scan;
	int scanning; /* the scan's latest result */
};

/* The fields above `scan` are set, but for `orders`. */
struct transfer_queue *missing_transfers(struct missing *missing);

/* One such order. */
struct missing_item {
	struct transfer order;
	struct ingest_file file;
};

/*
 * Begins it in the store. *out is `size` zeroed bytes that start with the item, for the caller to
 * free. `position` is the entry's in the index.
 */
int missing_item_open(struct missing_item **out, size_t size, const struct cs_index *index,
		      uint64_t position, struct ingest *store);

#endif
