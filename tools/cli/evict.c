/* `larder evict` frees one dataset's cached bytes. tools/dataset/evict.c does the work. */
#include "tools/dataset/evict.h"
#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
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
	if (!dataset_evict(&cache, name, prefix, &freed))
		return EXIT_FAILURE;
	if (!evict_report_print_one(prefix, freed, option_is_on(options, OPTION_JSON)))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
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
	.run = run,
};
