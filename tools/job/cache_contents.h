/* What a cache holds when a job starts. */
#ifndef TOOLS_JOB_CACHE_CONTENTS_H
#define TOOLS_JOB_CACHE_CONTENTS_H

#include "cachestore/host/runtime/prefixes.h"
#include "cachestore/runtime/prefix_list.h"

struct cache_contents {
	const struct cs_cache *cache;
	int error; /* why its datasets cannot be listed */
	bool has_datasets, has_mapped, is_cut_short;
	struct cs_prefixes mapped;
};

/* Within a job on the same cache, `mapped` also has what that job started with. */
void cache_contents_read(struct cache_contents *contents, const struct cs_cache *cache);
/* Says so if the job will read nothing from the cache, or `mapped` is not whole. */
void cache_contents_warn(const struct cache_contents *contents);

#endif
