/*
 * Looks at what a cache holds when a job starts. The launcher needs the prefixes of the mapped
 * datasets for the job's environment, and warns if the cache will be of no use to the job.
 */
#ifndef TOOLS_JOB_CACHE_CONTENTS_H
#define TOOLS_JOB_CACHE_CONTENTS_H

#include "cachestore/host/runtime/prefixes.h"
#include "cachestore/runtime/prefix_list.h"

struct cache_contents {
	const struct cs_cache *cache;
	int error; /* 0, or why the cache's datasets cannot be listed */
	bool has_datasets, has_mapped;
	bool mapped_is_full;	   /* some prefixes did not fit in `mapped` */
	struct cs_prefixes mapped; /* the value for CS_PREFIXES_VARIABLE */
};

/*
 * Reads the contents, which need no releasing. If this process is itself part of a job on the same
 * cache, `mapped` also gets the prefixes that the outer job started with.
 */
void cache_contents_read(struct cache_contents *contents, const struct cs_cache *cache);
/* Warns if the job will read nothing from the cache, or if `mapped` is incomplete. */
void cache_contents_warn(const struct cache_contents *contents);

#endif
