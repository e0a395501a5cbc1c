/* Evicts or removes a dataset under its write lock, and measures how much space that freed. */
#include "tools/dataset/evict.h"

#include <errno.h>
#include <unistd.h>

#include "cachestore/space/disk_usage.h"
#include "cachestore/space/evict.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/write/retired.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"

typedef bool free_space_fn(const struct cs_cache *cache, const char *name, const char *prefix);

static bool run_under_lock(free_space_fn *free_space, const struct cs_cache *cache,
			   const char *name, const char *prefix, uint64_t *freed)
{
	const int write_lock = locate_write_lock(cache, name, prefix);
	uint64_t before, after;
	bool ok;

	if (write_lock < 0)
		return false;
	before = cs_disk_usage_of_dataset(cache, name);
	ok = free_space(cache, name, prefix);
	after = cs_disk_usage_of_dataset(cache, name);
	close(write_lock);
	*freed = before > after ? before - after : 0;
	return ok;
}

static bool evict_all_bytes(const struct cs_cache *cache, const char *name, const char *prefix)
{
	return !report_failed(cs_evict(cache, name, CS_TRIM_ALL), "evict", prefix);
}

static bool remove_unless_pinned(const struct cs_cache *cache, const char *name, const char *prefix)
{
	struct cs_dataset dataset;
	const int rc = cs_dataset_read(&dataset, cache, name);

	/*
	 * Without the dataset, a worker that the pinned job started later would find none of its
	 * files, and might silently go on without them.
	 */
	if (rc != -ENOENT && cs_pin_any(&dataset)) {
		report("cannot remove '%s': a job has it pinned ('larder evict' frees its bytes)",
		       prefix);
		return false;
	}
	return !report_failed(cs_evict_dataset(cache, name), "remove", prefix);
}

bool dataset_evict(const struct cs_cache *cache, const char *name, const char *prefix,
		   uint64_t *freed)
{
	return run_under_lock(evict_all_bytes, cache, name, prefix, freed);
}

bool dataset_remove(const struct cs_cache *cache, const char *name, const char *prefix,
		    uint64_t *freed)
{
	return run_under_lock(remove_unless_pinned, cache, name, prefix, freed);
}
