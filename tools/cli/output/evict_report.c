/* Adds up the freed bytes by prefix, because `gc` may free space from one dataset several times. */
#include "tools/cli/output/evict_report.h"

#include <stdio.h>

#include "tools/cli/output/json_line.h"
#include "tools/util/macros.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static void add_bytes(struct evict_report *report, const char *prefix, uint64_t bytes)
{
	/* A prefix that is not in the map yet gives 0. */
	const json_int_t before =
		json_integer_value(json_object_get(report->bytes_by_prefix, prefix));

	/* The prefix need not be UTF-8, so jansson must not check it. */
	json_object_set_new_nocheck(report->bytes_by_prefix, prefix,
				    json_integer(before + (json_int_t)bytes));
}

static void on_evicted(struct cs_eviction *eviction, const char *prefix, uint64_t bytes, int rc)
{
	struct evict_report *report = CONTAINER_OF(eviction, struct evict_report, eviction);

	if (report_failed(rc, "free the space of", prefix))
		report->failed = true;
	else
		add_bytes(report, prefix, bytes);
}

void evict_report_init(struct evict_report *report)
{
	*report = (struct evict_report){
		.eviction.done = on_evicted,
		.bytes_by_prefix = json_object(),
	};
}

static bool print_json(const struct evict_report *report)
{
	json_t *datasets = json_array();
	const char *prefix;
	json_t *bytes;

	json_object_foreach(report->bytes_by_prefix, prefix, bytes)
	{
		json_array_append_new(datasets, json_pack("{so sO}", "prefix", text_json(prefix),
							  "freed_bytes", bytes));
	}
	return print_json_line(json_pack("{sI so}", "freed_bytes",
					 (json_int_t)report->eviction.freed, "datasets", datasets));
}

static void print_lines(const struct evict_report *report)
{
	const char *prefix;
	json_t *bytes;

	json_object_foreach(report->bytes_by_prefix, prefix, bytes)
	{
		report_escaped(stdout, prefix);
		printf(": freed %s\n", text_size((double)json_integer_value(bytes)).text);
	}
	if (json_object_size(report->bytes_by_prefix) == 0 && !report->failed)
		puts("nothing to free");
}

bool evict_report_finish(struct evict_report *report, bool as_json)
{
	bool printed = true;

	if (as_json)
		printed = print_json(report);
	else
		print_lines(report);
	json_decref(report->bytes_by_prefix);
	return printed && !report->failed;
}

bool evict_report_print_one(const char *prefix, uint64_t bytes, bool as_json)
{
	struct evict_report report;

	evict_report_init(&report);
	report.eviction.freed = bytes;
	add_bytes(&report, prefix, bytes);
	return evict_report_finish(&report, as_json);
}
