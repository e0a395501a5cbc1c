#include "tools/cli/output/metrics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/write/cache_admin.h"
#include "tools/util/report.h"

#define NANOSECONDS 1000000000
#define NO_VALUE UINT64_MAX

struct sample {
	const char *name, *help;
	uint64_t value;
};

static uint64_t limit_value(int64_t limit)
{
	return limit < CS_UNLIMITED ? (uint64_t)limit : NO_VALUE;
}

/* Returns one of a dataset's samples, or past the last, one with no name. */
static struct sample dataset_sample(const struct dataset_status *status, size_t number)
{
	const bool known = !status->error;
	/* clang-format off */
	const struct sample samples[] = {
		{ "dataset_readable", "Whether the dataset's index can be read.", known },
		{ "dataset_files", "Files in the index.", known ? status->totals.files : NO_VALUE },
		{ "dataset_bytes", "Their size.", known ? status->totals.bytes : NO_VALUE },
		{ "dataset_cached_files", "Files that are cached.",
		  known ? dataset_status_cached_files(status) : NO_VALUE },
		{ "dataset_cached_bytes", "Their size.",
		  known ? dataset_status_cached_bytes(status) : NO_VALUE },
		{ "dataset_disk_bytes", "What the dataset takes of the disk.", status->disk_bytes },
		{ "dataset_limit_bytes", "What it may take.", limit_value(status->limits.dataset) },
		{ "dataset_hits_total", "Opens by this user's jobs that the cache served.",
		  status->counts.hits },
		{ "dataset_misses_total", "Opens by this user's jobs that went to the source.",
		  status->counts.misses },
		{ "dataset_in_use", "Whether a running process has touched it.", status->in_use },
		{ "dataset_pinned", "Whether a job has it pinned.", status->pinned },
		{ "dataset_last_fill_timestamp_seconds", "When a fill last ended.",
		  status->fill_stats.filled_at / NANOSECONDS ?: NO_VALUE },
		{ "dataset_last_use_timestamp_seconds", "When a job last touched it.",
		  status->counts.used_at / NANOSECONDS ?: NO_VALUE },
		{ NULL },
	};
	/* clang-format on */

	return samples[number];
}

/* The format has no escape for most control characters, so they go as on a terminal. */
static void print_label(FILE *stream, const char *before, const char *name, const char *value)
{
	char *shown = NULL;
	size_t length = 0;
	FILE *text = open_memstream(&shown, &length);

	if (text) {
		report_escaped(text, value);
		fclose(text);
	}
	fprintf(stream, "%s%s=\"", before, name);
	for (size_t i = 0; shown && i < length; i++)
		fprintf(stream, shown[i] == '\\' || shown[i] == '"' ? "\\%c" : "%c", shown[i]);
	fputc('"', stream);
	free(shown);
}

static void print_head(FILE *stream, struct sample sample)
{
	fprintf(stream, "# HELP larder_%s %s\n# TYPE larder_%s %s\n", sample.name, sample.help,
		sample.name, strstr(sample.name, "_total") ? "counter" : "gauge");
}

static void print_sample(FILE *stream, struct sample sample, const char *cache, const char *prefix)
{
	if (sample.value == NO_VALUE)
		return;
	fprintf(stream, "larder_%s", sample.name);
	print_label(stream, "{", "cache", cache);
	if (prefix)
		print_label(stream, ",", "prefix", prefix);
	fprintf(stream, "} %" PRIu64 "\n", sample.value);
}

void metrics_print(FILE *stream, const struct status_list *statuses, const struct cs_cache *cache)
{
	const struct sample own[] = {
		{ "cache_disk_bytes", "What the cache takes of the disk.",
		  cs_disk_usage_of_cache(cache) },
		{ "cache_limit_bytes", "What it may take.",
		  limit_value(cs_cache_limit(cache->dir)) },
	};
	const struct dataset_status *first = statuses->items, *end = first + statuses->count;

	for (size_t i = 0; i < sizeof(own) / sizeof(*own); i++) {
		print_head(stream, own[i]);
		print_sample(stream, own[i], cache->dir, NULL);
	}
	for (size_t i = 0; first != end && dataset_sample(first, i).name; i++) {
		print_head(stream, dataset_sample(first, i));
		for (const struct dataset_status *status = first; status != end; status++)
			print_sample(stream, dataset_sample(status, i), cache->dir, status->prefix);
	}
}
