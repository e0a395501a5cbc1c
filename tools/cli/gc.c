/* `larder gc` frees the space that nobody is using. tools/dataset/gc.c does the work. */
#include "tools/dataset/gc.h"

#include "tools/cli/command.h"
#include "tools/cli/output/evict_report.h"
#include "tools/dataset/locate.h"
#include "tools/util/process.h"

static bool forget_drives(const char *drives)
{
	struct cs_cache cache;

	/* locate_cache() would warn of the very drives that are about to be forgotten. */
	if (!locate_drives(&cache, drives))
		return false;
	return gc_forget_drives(&cache);
}

static int run(const struct options *options)
{
	const char *drives = options->values[OPTION_CACHE].text;
	const struct option_value *idle = &options->values[OPTION_IDLE];
	struct gc_request request = {
		.evicts_idle = idle->text != NULL,
		.idle_seconds = idle->number,
		.cache_size = options_cache_size(options),
	};
	struct cs_min_free min_free;
	struct evict_report report;
	struct cs_cache cache;

	if (options_min_free(options, &min_free))
		request.min_free = &min_free;
	process_prepare_for_io();
	if (option_is_on(options, OPTION_FORGET_DRIVES) && !forget_drives(drives))
		return EXIT_FAILURE;
	if (!locate_cache(&cache, drives))
		return EXIT_FAILURE;

	evict_report_init(&report);
	if (!gc_run(&cache, &request, &report.eviction))
		report.failed = true;
	if (!evict_report_finish(&report, option_is_on(options, OPTION_JSON)))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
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
		"safe to run at the end of each job.\n",
	.examples = "Example:\n"
		    "  larder gc --idle 7d\n",
	.scope = SCOPE_ADMIN | SCOPE_GC,
	.usage_status = EXIT_USAGE,
	.run = run,
};
