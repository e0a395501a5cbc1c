/* larder evict */
#include "cachestore/space/reclaim.h"
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/util/report.h"

static bool evict(const struct cs_cache *cache, const char *name, const char *prefix)
{
	return !report_failed(cs_evict(cache, name, CS_TRIM_ALL), "evict", prefix);
}

static int run(const struct options *options)
{
	return evict_report_run(options, evict);
}

const struct command command_evict = {
	.name = "evict",
	.operands = "PREFIX",
	.summary = "free a dataset's cached bytes, and keep its names",
	.details =
		"Frees the cached bytes of the dataset at PREFIX. Its index stays, so jobs go on\n"
		"seeing every file, and read them from the source.\n\n"
		"Example:\n"
		"  larder evict /data/coco\n",
	.scope = SCOPE_ADMIN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
