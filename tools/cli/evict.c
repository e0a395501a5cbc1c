/*
 * `larder evict` frees one dataset's cached bytes, and `larder rm` removes the dataset.
 * tools/dataset/evict.c does the work.
 */
#include "tools/dataset/evict.h"
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/dataset/locate.h"
#include "tools/util/process.h"

typedef bool free_space_fn(const struct cs_cache *cache, const char *name, const char *prefix,
			   uint64_t *freed);

static int run(const struct options *options, free_space_fn *free_space)
{
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct cs_cache cache;
	uint64_t freed;

	process_prepare_for_io();
	if (!locate_cache(&cache, options->values[OPTION_CACHE].text))
		return EXIT_FAILURE;
	if (!locate_dataset(name, prefix, &cache, options->operands[0]))
		return EXIT_FAILURE;
	if (!free_space(&cache, name, prefix, &freed))
		return EXIT_FAILURE;
	if (!evict_report_print_one(prefix, freed, option_is_on(options, OPTION_JSON)))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int run_evict(const struct options *options)
{
	return run(options, dataset_evict);
}

static int run_rm(const struct options *options)
{
	return run(options, dataset_remove);
}

const struct command command_evict = {
	.name = "evict",
	.operands = "PREFIX",
	.summary = "free a dataset's cached bytes, but keep its list of files",
	.details =
		"Frees the disk space that holds a dataset's cached files. PREFIX is the path at\n"
		"which jobs read the dataset. Larder keeps the list of its files, so jobs still\n"
		"see every file, and read it from the source. To remove the dataset from the\n"
		"cache altogether, use 'larder rm'.\n",
	.examples = "Example:\n"
		    "  larder evict /data/coco\n",
	.scope = SCOPE_ADMIN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run_evict,
};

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
	.run = run_rm,
};
