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
	.summary = "free a dataset's cached bytes, but keep its list of files",
	.details =
		"Frees the disk space that holds a dataset's cached files. PREFIX is the path at\n"
		"which jobs read the dataset. Larder keeps the list of its files, so jobs still\n"
		"see every file, and read it from the source. To remove the dataset from the\n"
		"cache altogether, use 'larder rm'.\n\n"
		"Example:\n"
		"  larder evict /data/coco\n",
	.scope = SCOPE_ADMIN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
