/*
 * Garbage collection has three steps: evict the datasets that have been idle for too long, remove
 * the garbage from the rest, and then evict more if the cache is still over a limit.
 */
#include "tools/dataset/gc.h"

#include <sys/param.h>

#include "cachestore/space/disk_usage.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/drive_list_update.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* Returns how many bytes must be freed to meet the limits. If they are met, that is 0 or less. */
static int64_t excess_bytes(const struct cs_cache *cache, const struct gc_request *request)
{
	int64_t size_limit = request->cache_size;
	int64_t over_size_limit, below_min_free;

	if (size_limit < 0)
		size_limit = cs_cache_limit(cache->dir);
	over_size_limit = (int64_t)cs_disk_usage_of_cache(cache) - size_limit;
	if (!request->min_free)
		return over_size_limit;
	below_min_free = -cs_disk_free(cache, *request->min_free);
	return MAX(over_size_limit, below_min_free);
}

static int evict_to_limits(const struct cs_cache *cache, const struct gc_request *request,
			   struct cs_eviction *eviction)
{
	int64_t excess = excess_bytes(cache, request);
	int rc;

	if (excess <= 0)
		return 0;
	eviction->bytes = excess;
	eviction->idle_seconds = 0;
	rc = cs_evict_idle(cache, eviction);
	if (rc < 0)
		return rc;

	excess = excess_bytes(cache, request);
	if (excess > 0)
		report("the cache is still over its limit by %s: only indexes and datasets that are in use, pinned or being filled are left",
		       text_size((double)excess).text);
	return 0;
}

static int collect(const struct cs_cache *cache, const struct gc_request *request,
		   struct cs_eviction *eviction)
{
	int rc;

	/* Removing garbage may rewrite packs, which would be wasted on those that are to go. */
	if (request->evicts_idle) {
		eviction->bytes = CS_TRIM_ALL;
		eviction->idle_seconds = request->idle_seconds;
		rc = cs_evict_idle(cache, eviction);
		if (rc < 0)
			return rc;
	}
	rc = cs_evict_garbage(cache, eviction);
	if (rc < 0)
		return rc;
	return evict_to_limits(cache, request, eviction);
}

bool gc_run(const struct cs_cache *cache, const struct gc_request *request,
	    struct cs_eviction *eviction)
{
	struct cs_cache cautious = *cache;

	/* A job's epilog also runs where there is no cache, or its home is not mounted. */
	if (!cs_cache_is_home(cache->dir))
		return true;
	/*
	 * Files whose bytes cannot be found must not be forgotten. A drive that was named may only
	 * be unmounted, and the cache may not have recorded its drives yet.
	 */
	cautious.may_lack_drives = true;
	return !report_failed(collect(&cautious, request, eviction), "clean up the cache",
			      cache->dir);
}

static void report_forgotten(const char *dir, void *unused)
{
	(void)unused;
	report("forgetting the drive '%s'; the next fill fetches its files again", dir);
}

bool gc_forget_drives(const struct cs_cache *cache)
{
	int rc;

	if (!locate_existing(cache))
		return false;
	cs_drive_list_each_away(cache, report_forgotten, NULL);
	/* If the home is among the lost drives, this makes another drive the home. */
	rc = cs_cache_prepare(cache->dir);
	if (rc == 0)
		rc = cs_drive_list_forget_absent(cache);
	return !report_failed(rc, "record the drives of", cache->dir);
}
