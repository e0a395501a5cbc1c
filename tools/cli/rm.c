/* `larder rm` removes one dataset from the cache. tools/dataset/evict.c does the work. */
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/dataset/evict.h"
#include "tools/dataset/locate.h"
#include "tools/util/process.h"

static int run(const struct options *options)
{
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct cs_cache cache;
	uint64_t freed;

	process_prepare_for_io();
	if (!locate_cache(&cache, options->values[OPTION_CACHE].text))
		return EXIT_FAILURE;
	if (!locate_dataset(name, prefix, &cache, options->operands[0]))
		return EXIT_FAILURE;
	if (!dataset_remove(&cache, name, prefix, &freed))
		return EXIT_FAILURE;
	if (!evict_report_print_one(prefix, freed, option_is_on(options, OPTION_JSON)))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

const struct command command_rm = {
	.name = "rm",
	.operands = "PREFIX",
	.summary = "remove a dataset from the cache",
	.details = "Removes a dataset from the cache: its cached files, its list of files and its\n"
		   "stored options. PREFIX is the path at which jobs read the dataset. Nothing at\n"
		   "the source is changed or deleted.\n",
	.examples = "Example:\n"
		    "  larder rm /data/coco\n",
	.scope = SCOPE_ADMIN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
