/*
 * Frees the space that nobody is using in a whole cache, for `larder gc`. Each function that
 * returns false has reported why.
 */
#ifndef TOOLS_DATASET_GC_H
#define TOOLS_DATASET_GC_H

#include "cachestore/space/evict.h"
#include "cachestore/write/min_free.h"

struct gc_request {
	bool evicts_idle; /* evict every dataset that has been idle for `idle_seconds` */
	double idle_seconds;
	int64_t cache_size; /* the limit to meet; if negative, the cache's stored limit applies */
	const struct cs_min_free *min_free; /* the free space to reach; it may be NULL */
};

/*
 * Removes garbage, and evicts as the request says. It never waits, and skips any dataset that is in
 * use. The caller sets `eviction->done`, and reads the total from `eviction->freed`. A limit that
 * cannot be met gets a warning, and is not a failure.
 */
bool gc_run(const struct cs_cache *cache, const struct gc_request *request,
	    struct cs_eviction *eviction);

/* Permanently gives up the cache's recorded drives that cannot be found, and names each. */
bool gc_forget_drives(const struct cs_cache *cache);

#endif
