/* The summary line and the JSON fields of `larder fill`. */
#include "tools/cli/output/fill_summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "cachestore/host/read/source.h"
#include "tools/cli/output/json_line.h"
#include "tools/ingest/budget.h"
#include "tools/util/macros.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define BYTES_PER_GB 1e9
/* With fewer bytes than this, the processor time says nothing about the cost of fetching. */
#define CPU_FIGURE_BYTES_MIN (1 << 20)

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

static double cpu_seconds_per_gb(const struct fill_result *result)
{
	if (result->fetched_bytes == 0)
		return 0;
	return cpu_seconds() * BYTES_PER_GB / (double)result->fetched_bytes;
}

static void print_fetched(const struct fill_result *result, double seconds)
{
	printf("; fetched %s, %s", text_count(result->fetched_files, "file").text,
	       text_size((double)(result->fetched_bytes - result->part_bytes)).text);
	if (result->part_bytes > 0)
		printf(", and parts of large files, %s,",
		       text_size((double)result->part_bytes).text);
	printf(" in %s", text_duration(seconds).text);
}

static void print_rates(const struct fill_result *result, double seconds)
{
	printf(" (%s/s, %u in flight", text_size((double)result->fetched_bytes / seconds).text,
	       result->jobs);
	if (result->fetched_bytes >= CPU_FIGURE_BYTES_MIN)
		printf(", %.1f CPU s/GB", cpu_seconds_per_gb(result));
	putchar(')');
}

static void print_work_done(const struct fill_result *result, double seconds)
{
	const struct cs_changes *changes = &result->changes;

	if (result->waited) {
		printf("; filled by another process in %s", text_duration(seconds).text);
	} else {
		printf(" (%" PRIu64 " new, %" PRIu64 " changed, %" PRIu64 " removed)",
		       changes->added, changes->changed, changes->removed);
		print_fetched(result, seconds);
	}
	if (result->fetched_bytes > 0)
		print_rates(result, seconds);
	if (result->dropped_bytes > 0)
		printf("; dropped %s", text_size((double)result->dropped_bytes).text);
}

static void print_what_is_missing(const struct fill_result *result)
{
	/*
	 * A failed file is also a missing one, unless the source lacks it altogether. The missing
	 * files are mentioned only if the failures do not account for them all.
	 */
	const uint64_t missing_by_failure = result->failed_files - result->absent_files;

	if (result->failed_files > 0)
		printf("; %" PRIu64 " failed", result->failed_files);
	if (result->peers > 0)
		printf("; in a pool of %" PRIu64 ", it has %" PRIu64 " of the %s that it owns",
		       result->peers, result->partition_files - result->partition_missing_files,
		       text_count(result->partition_files, "file").text);
	else if (result->missing_files > missing_by_failure)
		printf("; %s not cached", text_count(result->missing_files, "file").text);
	if (result->limit)
		printf(" (reached the budget of --%s)", budget_limit_name(result->limit));
}

static void print_line(const char *prefix, const struct fill_result *result, double seconds)
{
	report_escaped(stdout, prefix);
	printf(": %s, %s", text_count(result->totals.files, "file").text,
	       text_size((double)result->totals.bytes).text);
	print_work_done(result, seconds);
	print_what_is_missing(result);
	putchar('\n');
}

static bool print_json(const char *prefix, const char *source, const struct fill_result *result,
		       double seconds)
{
	const struct {
		const char *name;
		uint64_t value;
	} counts[] = {
		{ "files", result->totals.files },
		{ "directories", result->totals.directories },
		{ "bytes", result->totals.bytes },
		{ "added_files", result->changes.added },
		{ "changed_files", result->changes.changed },
		{ "removed_files", result->changes.removed },
		{ "skipped_files", result->skipped },
		{ "links_leaving", result->links_leaving },
		{ "fetched_files", result->fetched_files },
		{ "fetched_bytes", result->fetched_bytes },
		{ "failed_files", result->failed_files },
		{ "missing_files", result->missing_files },
		{ "missing_bytes", result->missing_bytes },
		{ "peers", result->peers },
		{ "share_files", result->partition_files },
		{ "share_missing_files", result->partition_missing_files },
		{ "dropped_bytes", result->dropped_bytes },
		{ "evicted_bytes", result->evicted_bytes },
		{ "first_jobs", result->first_jobs },
		{ "jobs", result->jobs },
		{ "retries", result->retries },
		{ "replaced_connections", result->replaced_connections },
	};
	json_t *object;

	/* clang-format off */
	object = json_pack("{so so ss ss? sb sb ss sf sf sf}",
			   "prefix", text_json(prefix),
			   "source", text_json(source),
			   "snapshot", text_digest(result->totals.digest).text,
			   "limited_by", budget_limit_name(result->limit),
			   "published", result->changes.any,
			   "waited", result->waited,
			   "engine", result->engine,
			   "seconds", seconds,
			   "cpu_seconds", cpu_seconds(),
			   "cpu_seconds_per_gb", cpu_seconds_per_gb(result));
	/* clang-format on */
	for (size_t i = 0; object && i < COUNT_OF(counts); i++)
		json_object_set_new(object, counts[i].name,
				    json_integer((json_int_t)counts[i].value));
	return print_json_line(object);
}

static void warn_of_links_leaving(const struct cs_definition *definition,
				  const struct fill_result *result)
{
	const char *source = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
	const uint64_t count = result->links_leaving;
	const char *advice = "";

	if (count == 0 || cs_definition_get(definition, SOURCE_KEY_FOLLOW_LINKS, NULL))
		return;
	/* The flag applies only to the links in a directory, and not to those in a shard. */
	if (cs_source_is_path(source) && !result->has_shards)
		advice = " (--follow-links would cache the targets)";
	report("%s %s the dataset%s", text_count(count, "link").text,
	       count == 1 ? "leaves" : "leave", advice);
}

bool fill_summary_print(const struct options *options, const struct fill_request *request,
			const struct fill_result *result, double seconds)
{
	const char *prefix = cs_definition_get(&request->definition, CS_KEY_PREFIX, NULL);
	const char *source = cs_definition_get(&request->definition, CS_KEY_SOURCE, NULL);

	warn_of_links_leaving(&request->definition, result);
	if (result->limit && result->missing_bytes == result->totals.bytes && !request->follow &&
	    !result->has_large_files)
		report("--%s leaves no space for any file (in a size, a bare number is bytes)",
		       budget_limit_name(result->limit));
	if (option_is_on(options, OPTION_JSON))
		return print_json(prefix, source, result, seconds);
	if (!option_is_on(options, OPTION_QUIET))
		print_line(prefix, result, seconds);
	return true;
}
