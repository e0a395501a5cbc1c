/* larder gc */
#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/space/reclaim.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/drive_list_update.h"
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* By how much the cache is over its size, or the disk below a floor that was given. */
static int64_t excess(const struct options *options, const struct cs_cache *cache)
{
	const int64_t size = options_cache_size(options);
	const int64_t over = (int64_t)cs_disk_usage_of_cache(cache) -
			     (size < 0 ? cs_cache_limit(cache->dir) : size);
	struct cs_definition given = { 0 };
	int64_t below;

	if (!options->values[OPTION_MIN_FREE].text)
		return over;
	options_add_limit(options, OPTION_MIN_FREE, &given);
	below = -cs_disk_free(cache, cs_min_free_of(&given));
	return MAX(over, below);
}

static int collect(const struct options *options, const struct cs_cache *cache,
		   struct cs_eviction *eviction)
{
	const struct option_value *idle = &options->values[OPTION_IDLE];
	int64_t over;
	int rc = 0;

	/* First, so that no pack is rewritten only to be removed. */
	if (idle->text) {
		eviction->bytes = CS_TRIM_ALL;
		eviction->idle_seconds = idle->number;
		rc = cs_evict_idle(cache, eviction);
	}
	if (rc < 0 || (rc = cs_evict_garbage(cache, eviction)) < 0 ||
	    (over = excess(options, cache)) <= 0)
		return rc;
	eviction->bytes = over;
	eviction->idle_seconds = 0;
	rc = cs_evict_idle(cache, eviction);
	if (rc == 0 && (over = excess(options, cache)) > 0)
		report("the limit is still passed by %s: only indexes and datasets that are in use, pinned or being filled are left",
		       text_size((double)over).text);
	return rc;
}

static void report_forgotten(const char *dir, void *unused)
{
	(void)unused;
	report("forgetting the drive '%s'; the next fill fetches its files again", dir);
}

static bool forget_drives(const struct cs_cache *cache)
{
	if (!locate_existing(cache))
		return false;
	cs_drive_list_each_away(cache, report_forgotten, NULL);
	return !report_failed(cs_cache_prepare(cache->dir) ?: cs_drive_list_forget_absent(cache),
			      "record the drives of", cache->dir);
}

static int run(const struct options *options)
{
	const char *list = options->values[OPTION_CACHE].text;
	struct cs_cache cache;
	struct evict_report freed;

	command_prepare_process();
	if (option_is_on(options, OPTION_FORGET_DRIVES) &&
	    (!locate_drives(&cache, list) || !forget_drives(&cache)))
		return EXIT_FAILURE;
	if (!locate_cache(&cache, list))
		return EXIT_FAILURE;
	/* A named drive may only be unmounted, and a cache need not have a roster yet. */
	cache.may_lack_drives = true;
	evict_report_init(&freed);
	/* An epilog also runs where no job has made a cache, or its home is not mounted. */
	if (cs_cache_is_home(cache.dir))
		freed.failed |= report_failed(collect(options, &cache, &freed.eviction),
					      "clear up the cache", cache.dir);
	return evict_report_print(&freed, options);
}

const struct command command_gc = {
	.name = "gc",
	.operands = "",
	.summary = "free the cache space that nobody is using",
	.details =
		"Removes the data that killed fills have left behind, and old versions of files\n"
		"that no job needs any more.\n\n"
		"It also evicts datasets if you give --idle, or if the cache is over a limit,\n"
		"starting with the one that has been idle longest. To evict a dataset is to free\n"
		"its cached bytes. Jobs still see its files, and read them from the source.\n\n"
		"It skips any dataset that a job or a fill is using, and never waits, so it is\n"
		"safe to run at the end of each job.\n\n"
		"Example:\n"
		"  larder gc --idle 7d\n",
	.scope = SCOPE_ADMIN | SCOPE_GC,
	.usage_status = EXIT_USAGE,
	.run = run,
};
