/* larder status */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "cachestore/write/cache_admin.h"
#include "tools/cli/command.h"
#include "tools/cli/output/metrics.h"
#include "tools/cli/output/watch.h"
#include "tools/dataset/locate.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static bool print_json(const struct status_list *statuses, const struct cs_cache *cache)
{
	char drives[sizeof(cache->drives)];
	json_t *list = json_array();

	for (size_t i = 0; i < statuses->count; i++)
		json_array_append_new(list, dataset_status_json(&statuses->items[i]));
	return command_print_json(json_pack(
		"{so so so so}", "cache", text_json(cs_cache_format(drives, cache)), "disk_bytes",
		text_json_count(cs_disk_usage_of_cache(cache)), "cache_size",
		text_json_count(cs_cache_limit(cache->dir)), "datasets", list));
}

static void print_text(const char *label, const char *text)
{
	fputs(label, stdout);
	report_escaped(stdout, text);
	putchar('\n');
}

static void print_figures(const struct dataset_status *status)
{
	const struct cs_counts *counts = &status->counts;
	const struct cs_totals *totals = &status->totals;

	printf("  listed     %s, %s\n", text_count(totals->files, "file").text,
	       text_size((double)totals->bytes).text);
	printf("  cached     %s, %s (%.1f%%)\n",
	       text_count(dataset_status_cached_files(status), "file").text,
	       text_size((double)dataset_status_cached_bytes(status)).text,
	       dataset_status_percent(dataset_status_cached_bytes(status), totals->bytes));
	printf("  opens      %s, %" PRIu64 " miss%s", text_count(counts->hits, "hit").text,
	       counts->misses, counts->misses == 1 ? "" : "es");
	if (counts->hits + counts->misses > 0)
		printf(" (%.1f%% hits)",
		       dataset_status_percent(counts->hits, counts->hits + counts->misses));
	printf("\n  snapshot   %s%s\n", text_digest(totals->digest).text,
	       status->pinned ? " (a job has pinned this or an earlier one)" : "");
	printf("  last fill  %s\n",
	       text_time(status->fill_stats.filled_at, "%F %T", localtime_r).text);
	printf("  last use   %s\n",
	       status->in_use ? "now" : text_time(counts->used_at, "%F %T", localtime_r).text);
}

static void print_dataset(const struct dataset_status *status)
{
	print_text("", status->prefix);
	if (status->source)
		print_text("  source     ", status->source);
	if (status->error)
		print_text("  error      ", cs_strerror(status->error));
	else
		print_figures(status);
	printf("  on disk    %s", text_size((double)status->disk_bytes).text);
	if (status->limits.dataset < CS_UNLIMITED)
		printf(" of at most %s", text_size((double)status->limits.dataset).text);
	putchar('\n');
	if (status->node) {
		printf("  pool       %s, as ", text_count(status->peers, "node").text);
		print_text("", status->node);
	}
	if (status->group)
		print_text("  shared     with the group ", status->group);
}

static void print_all(const struct status_list *statuses, const struct cs_cache *cache)
{
	const int64_t limit = cs_cache_limit(cache->dir);

	if (statuses->count == 0)
		print_text("no datasets in ", cache->dir);
	for (size_t i = 0; i < statuses->count; i++) {
		if (i > 0)
			putchar('\n');
		print_dataset(&statuses->items[i]);
	}
	if (limit < CS_UNLIMITED)
		printf("\nthe whole cache takes %s of at most %s\n",
		       text_size((double)cs_disk_usage_of_cache(cache)).text,
		       text_size((double)limit).text);
}

static bool show(const struct options *options, const struct cs_cache *cache, const char *name)
{
	struct status_list statuses = { 0 };
	bool done = !report_failed(status_list_read(&statuses, cache, name), "read the cache",
				   cache->dir);

	if (done && option_is_on(options, OPTION_JSON))
		done = print_json(&statuses, cache);
	else if (done && option_is_on(options, OPTION_PROMETHEUS))
		metrics_print(stdout, &statuses, cache);
	else if (done)
		print_all(&statuses, cache);
	status_list_release(&statuses);
	return done;
}

static bool is_coherent(const struct options *options)
{
	const bool watches = option_is_on(options, OPTION_WATCH);

	if (option_is_on(options, OPTION_PROMETHEUS) &&
	    (watches || option_is_on(options, OPTION_JSON)))
		report("--prometheus does not go with --%s", watches ? "watch" : "json");
	else if (options->values[OPTION_INTERVAL].text && !watches)
		report("--interval needs --watch");
	else
		return true;
	return false;
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct cs_cache cache;

	if (!is_coherent(options))
		return EXIT_USAGE;
	if (!locate_cache(&cache, options->values[OPTION_CACHE].text) ||
	    (operand && !locate_dataset(name, prefix, &cache, operand)))
		return EXIT_FAILURE;
	if (!option_is_on(options, OPTION_WATCH))
		return show(options, &cache, operand ? name : NULL) ? EXIT_SUCCESS : EXIT_FAILURE;
	watch_cache(&cache, operand ? name : NULL, options->values[OPTION_INTERVAL].number,
		    option_is_on(options, OPTION_JSON));
	return EXIT_FAILURE;
}

const struct command command_status = {
	.name = "status",
	.operands = "[PREFIX]",
	.summary = "show what is cached, and how often your jobs found files there",
	.details =
		"Shows each dataset in the cache, or only the one that jobs read at the path\n"
		"PREFIX. It gives the dataset's files and bytes, how much of it is cached, and\n"
		"the hits and misses of your jobs. A hit is an open of a file that was cached,\n"
		"and a miss is an open of one that was not.\n\n"
		"Examples:\n"
		"  larder status --watch\n"
		"  larder status --prometheus >larder.prom.new && mv larder.prom.new larder.prom\n",
	.scope = SCOPE_ADMIN | SCOPE_STATUS,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
