/* larder status */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tools/cli/command.h"
#include "tools/cli/locate.h"
#include "tools/cli/standing.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define NANOSECONDS 1000000000

static struct short_text text_time(uint64_t nanoseconds, const char *format,
				   struct tm *(*convert)(const time_t *, struct tm *))
{
	const time_t seconds = (time_t)(nanoseconds / NANOSECONDS);
	struct short_text out = { "never" };
	struct tm parts;

	if (nanoseconds > 0 && convert(&seconds, &parts))
		strftime(out.text, sizeof(out.text), format, &parts);
	return out;
}

static json_t *json_time(uint64_t nanoseconds)
{
	return nanoseconds ? json_string(text_time(nanoseconds, "%FT%TZ", gmtime_r).text)
			   : json_null();
}

static json_t *json_text(const char *text)
{
	return text ? text_json(text) : json_null();
}

static json_t *json_count(uint64_t count)
{
	return count < CS_UNLIMITED ? json_integer((json_int_t)count) : json_null();
}

static json_t *json_dataset(const struct standing *standing)
{
	const struct {
		const char *name;
		json_t *value;
	} fields[] = {
		{ "prefix", json_text(standing->prefix) },
		{ "source", json_text(standing->source) },
		{ "files", json_count(standing->totals.files) },
		{ "directories", json_count(standing->totals.directories) },
		{ "bytes", json_count(standing->totals.bytes) },
		{ "cached_files", json_count(standing_cached_files(standing)) },
		{ "cached_bytes", json_count(standing_cached_bytes(standing)) },
		{ "disk_bytes", json_count(standing->disk_bytes) },
		{ "max_size", json_count(standing->limits.dataset) },
		{ "hits", json_count(standing->counts.hits) },
		{ "misses", json_count(standing->counts.misses) },
		{ "snapshot",
		  json_text(standing->error ? NULL : text_digest(standing->totals.digest).text) },
		{ "last_fill", json_time(standing->tally.filled_at) },
		{ "last_use", json_time(standing->counts.used_at) },
		{ "in_use", json_boolean(standing->in_use) },
		{ "pinned", json_boolean(standing->pinned) },
		{ "shared_with", json_text(standing->group) },
		{ "error", json_text(standing->error ? cs_strerror(standing->error) : NULL) },
	};
	json_t *object = json_object();

	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++)
		json_object_set_new(object, fields[i].name, fields[i].value);
	return object;
}

static bool print_json(const struct standings *standings, const struct cs_cache *cache)
{
	char drives[sizeof(cache->drives)];
	json_t *list = json_array();

	for (size_t i = 0; i < standings->count; i++)
		json_array_append_new(list, json_dataset(&standings->items[i]));
	return command_print_json(
		json_pack("{so so so so}", "cache", text_json(cs_cache_spell(drives, cache)),
			  "disk_bytes", json_count(cs_space_of_cache(cache)), "cache_size",
			  json_count(cs_cache_limit(cache->dir)), "datasets", list));
}

/* Rounded down, so that 100% means all. */
static double percent(uint64_t part, uint64_t whole)
{
	return part == whole ? 100 : floor(1000 * (double)part / (double)whole) / 10;
}

static void print_text(const char *label, const char *text)
{
	fputs(label, stdout);
	report_escaped(stdout, text);
	putchar('\n');
}

static void print_figures(const struct standing *standing)
{
	const struct cs_counts *counts = &standing->counts;
	const struct cs_totals *totals = &standing->totals;

	printf("  listed     %s, %s\n", text_count(totals->files, "file").text,
	       text_size((double)totals->bytes).text);
	printf("  cached     %s, %s (%.1f%%)\n",
	       text_count(standing_cached_files(standing), "file").text,
	       text_size((double)standing_cached_bytes(standing)).text,
	       percent(standing_cached_bytes(standing), totals->bytes));
	printf("  opens      %s, %" PRIu64 " miss%s", text_count(counts->hits, "hit").text,
	       counts->misses, counts->misses == 1 ? "" : "es");
	if (counts->hits + counts->misses > 0)
		printf(" (%.1f%% hits)", percent(counts->hits, counts->hits + counts->misses));
	printf("\n  snapshot   %s%s\n", text_digest(totals->digest).text,
	       standing->pinned ? " (a job has pinned this or an earlier one)" : "");
	printf("  last fill  %s\n",
	       text_time(standing->tally.filled_at, "%F %T", localtime_r).text);
	printf("  last use   %s\n",
	       standing->in_use ? "now" : text_time(counts->used_at, "%F %T", localtime_r).text);
}

static void print_dataset(const struct standing *standing)
{
	print_text("", standing->prefix);
	if (standing->source)
		print_text("  source     ", standing->source);
	if (standing->error)
		print_text("  error      ", cs_strerror(standing->error));
	else
		print_figures(standing);
	printf("  on disk    %s", text_size((double)standing->disk_bytes).text);
	if (standing->limits.dataset < CS_UNLIMITED)
		printf(" of at most %s", text_size((double)standing->limits.dataset).text);
	putchar('\n');
	if (standing->group)
		print_text("  shared     with the group ", standing->group);
}

static void print_all(const struct standings *standings, const struct cs_cache *cache)
{
	const int64_t limit = cs_cache_limit(cache->dir);

	if (standings->count == 0)
		print_text("no datasets in ", cache->dir);
	for (size_t i = 0; i < standings->count; i++) {
		if (i > 0)
			putchar('\n');
		print_dataset(&standings->items[i]);
	}
	if (limit < CS_UNLIMITED)
		printf("\nthe whole cache takes %s of at most %s\n",
		       text_size((double)cs_space_of_cache(cache)).text,
		       text_size((double)limit).text);
}

static int run(const struct options *options)
{
	const char *operand = options->operands[0];
	char name[CS_NAME_MAX], prefix[PATH_MAX];
	struct standings standings = { 0 };
	struct cs_cache cache;
	bool done = locate_cache(&cache, options->values[OPTION_CACHE].text) &&
		    (!operand || locate_dataset(name, prefix, &cache, operand)) &&
		    !report_failed(standings_read(&standings, &cache, operand ? name : NULL),
				   "read the cache", cache.dir);

	if (done && option_is_on(options, OPTION_JSON))
		done = print_json(&standings, &cache);
	else if (done)
		print_all(&standings, &cache);
	standings_release(&standings);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_status = {
	.name = "status",
	.operands = "[PREFIX]",
	.summary = "show what is cached, and how often jobs found it there",
	.details =
		"Shows each dataset in the cache, or the one at PREFIX: its files and bytes, how\n"
		"much of it is cached, and the hits and misses of your jobs.\n\n"
		"Example:\n"
		"  larder status --json\n",
	.scope = SCOPE_REPORT,
	.most_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
