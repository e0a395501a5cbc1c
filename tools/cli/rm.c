/* larder rm */
#include <errno.h>

#include "cachestore/write/retired.h"
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/util/report.h"

static bool remove_dataset(const struct cs_cache *cache, const char *name, const char *prefix)
{
	struct cs_dataset dataset;

	/* A worker that the job started later would find no such files, and might go on without. */
	if (cs_dataset_read(&dataset, cache, name) != -ENOENT && cs_pin_any(&dataset)) {
		report("cannot remove '%s': a job has it pinned ('larder evict' frees its bytes)",
		       prefix);
		return false;
	}
	return !report_failed(cs_evict_dataset(cache, name), "remove", prefix);
}

static int run(const struct options *options)
{
	return evict_report_run(options, remove_dataset);
}

const struct command command_rm = {
	.name = "rm",
	.operands = "PREFIX",
	.summary = "remove a dataset from the cache",
	.details = "Removes a dataset from the cache: its cached files, its list of files and its\n"
		   "stored options. PREFIX is the path at which jobs read the dataset. Nothing at\n"
		   "the source is changed or deleted.\n\n"
		   "Example:\n"
		   "  larder rm /data/coco\n",
	.scope = SCOPE_ADMIN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
