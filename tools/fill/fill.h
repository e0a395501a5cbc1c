/* One run of `larder fill`: list the source, publish the index, then fetch what is not cached. */
#ifndef TOOLS_FILL_FILL_H
#define TOOLS_FILL_FILL_H

#include "cachestore/indexer/listing.h"
#include "cachestore/space/quota.h"
#include "cachestore/util/id_set.h"
#include "tools/prefetch/read_order.h"
#include "tools/source/common/source.h"

struct fill_request {
	const struct cs_cache *cache;
	struct cs_definition definition;
	struct source_tuning tuning;
	double progress_interval; /* as for progress_start() */
	struct read_order_file order;
	int64_t cache_size; /* to store with the cache; negative to leave that as it is */
	uint64_t window;    /* for `follow`, at most */
	bool by_prefix; /* the definition is the stored one, but for the flags that were given */
	bool measures_again; /* as in struct source */
	bool force, verify, index_only, no_list, follow;

	/* For a repair: with `no_list`, no other files are fetched, which have that cost in all. */
	const struct cs_id_set *only;
	uint64_t only_cost;
	/* If not NULL, the fill just lists the source, and tells this how that differs. */
	struct cs_differences *differences;
};

struct fill_result {
	struct cs_totals totals;
	struct cs_changes changes;
	uint64_t skipped;	/* names that cannot be in a dataset */
	uint64_t links_leaving; /* links that lead out of it */
	uint64_t fetched_files, fetched_bytes;
	uint64_t failed_files;
	uint64_t absent_files; /* of those, how many the manifest names and the source lacks */
	uint64_t missing_files, missing_bytes;	   /* still not cached */
	uint64_t peers;				   /* how many nodes the pool has, or 0 */
	uint64_t share_files, share_missing_files; /* that have bytes, and this node owns */
	enum cs_limit limit;			   /* that kept any of those out */
	uint64_t evicted_bytes, dropped_bytes;	   /* of other datasets, and of this one */
	const char *engine;
	unsigned first_jobs, jobs; /* requests in flight, at the start and at the end */
	uint64_t retries, replaced_connections;
	bool has_shards;
	bool waited;   /* for an identical fill, whose result this is */
	bool surveyed; /* the fill got far enough for the figures above to be true */
};

/* Reports its own errors. True if all went well, and no file failed. */
bool fill_run(const struct fill_request *request, struct fill_result *out);

/*
 * Says so unless the dataset is the caller's, or is new. Root could write to any, but its owner
 * could not read what root had written.
 */
bool fill_may_write(const char *cache, const char *name, const char *prefix);

#endif
