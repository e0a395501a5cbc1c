/* larder fill */
#include <stdlib.h>

#include "tools/cli/command.h"
#include "tools/cli/output/fill_summary.h"
#include "tools/dataset/locate.h"
#include "tools/fill/define.h"
#include "tools/ingest/budget.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static bool is_coherent(const struct options *options)
{
	const bool index_only = option_is_on(options, OPTION_INDEX_ONLY);
	const bool has_order = options->values[OPTION_ORDER].text;

	if (index_only && option_is_on(options, OPTION_NO_LIST))
		report("--index-only and --no-list together leave nothing to do");
	else if (index_only && (has_order || option_is_on(options, OPTION_REQUIRE_COMPLETE)))
		report("--index-only fetches nothing, so it does not go with --%s",
		       option_name(has_order ? OPTION_ORDER : OPTION_REQUIRE_COMPLETE));
	else if (option_is_on(options, OPTION_FOLLOW) && !has_order)
		report("--follow needs --order, to know what the job will read (--follow-links is for symbolic links)");
	else
		return true;
	return false;
}

static bool is_complete(const struct fill_result *result)
{
	if ((result->peers > 0 ? result->share_missing_files : result->missing_files) == 0)
		return true;
	if (result->peers > 0)
		report("%s of this node's share not cached, and --require-complete was given",
		       text_count(result->share_missing_files, "file").text);
	else if (result->limit)
		report("%s, %s, did not fit within --%s, and --require-complete was given",
		       text_count(result->missing_files, "file").text,
		       text_size((double)result->missing_bytes).text,
		       budget_limit_name(result->limit));
	else
		report("%s not cached, and --require-complete was given",
		       text_count(result->missing_files, "file").text);
	return false;
}

static int run(const struct options *options)
{
	const struct option_value *values = options->values;
	const double started = clock_now();
	const char *order = values[OPTION_ORDER].text;
	struct fill_result result = { 0 };
	struct cs_cache cache;
	struct fill_request request = {
		.cache = &cache,
		.tuning = options_tuning(options),
		.progress_interval = options_progress_interval(options),
		.cache_size = options_cache_size(options),
		.window = (uint64_t)values[OPTION_WINDOW].number,
		.follow = option_is_on(options, OPTION_FOLLOW),
		.force = option_is_on(options, OPTION_FORCE),
		.verify = option_is_on(options, OPTION_VERIFY),
		.index_only = option_is_on(options, OPTION_INDEX_ONLY),
		.no_list = option_is_on(options, OPTION_NO_LIST),
	};
	bool done;

	if (!is_coherent(options))
		return EXIT_USAGE;
	if (!locate_cache(&cache, values[OPTION_CACHE].text) || !locate_may_write(&cache) ||
	    !define_dataset(&request, options))
		return EXIT_FAILURE;

	command_prepare_process();
	done = (!order || read_order_file_open(
				  &request.order, order,
				  cs_definition_get(&request.definition, CS_KEY_PREFIX, NULL))) &&
	       fill_run(&request, &result);
	read_order_file_close(&request.order);
	if (result.surveyed &&
	    !fill_summary_print(options, &request, &result, clock_now() - started))
		done = false;
	if (done && option_is_on(options, OPTION_REQUIRE_COMPLETE))
		done = is_complete(&result);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_fill = {
	.name = "fill",
	.operands = "SOURCE [PREFIX]",
	.summary = "copy a dataset into the cache, or bring its copy up to date",
	.details =
		"Copies the dataset at SOURCE into the cache. Jobs that you start with\n"
		"'larder run' then read it from the cache, at the path PREFIX. If the dataset\n"
		"does not fit, the remaining files are fetched when a job reads them.\n\n"
		"SOURCE can be a directory, s3://BUCKET/KEY, an HTTP URL with a --manifest, or an\n"
		"archive in any of those. It can also be larder://HOST:PORT/PREFIX, a dataset\n"
		"that 'larder serve' offers on another node, and PREFIX then defaults to the path\n"
		"that it has there.\n\n"
		"A directory needs no PREFIX either. It is then served \"in place\": jobs go on\n"
		"using its own path, and can still write to it. At any other PREFIX, a dataset is\n"
		"\"mapped\", and is read-only.\n\n"
		"To bring a dataset up to date, give just its prefix. Larder remembers the source\n"
		"and the options from --include to --node below, and fetches only what has\n"
		"changed. It is safe to interrupt a fill, to repeat it, and to start it from many\n"
		"processes at once.\n\n"
		"Examples:\n"
		"  larder fill /mnt/nfs/imagenet --exclude '*.xml'\n"
		"  larder fill s3://bucket/laion /data/laion --unpack '*.tar' --max-size 2T\n"
		"  larder fill /data/laion --no-list --order epoch3.txt --follow &\n",
	.scope = SCOPE_FILL,
	.min_operands = 1,
	.max_operands = 2,
	.usage_status = EXIT_USAGE,
	.run = run,
};
