/* The lines and the JSON fields of `larder verify`. */
#include "tools/cli/output/verify_report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "tools/util/report.h"
#include "tools/util/text.h"

/* A lost drive may take millions of files with it. JSON names only this many, but counts all. */
#define JSON_FINDINGS_MAX 100000

static const char *const finding_words[FINDING_KINDS] = {
	[FINDING_DAMAGED_RECORD] = "damaged",
	[FINDING_DAMAGED_FILE] = "damaged",
	[FINDING_ADDED] = "added",
	[FINDING_CHANGED] = "changed",
	[FINDING_REMOVED] = "removed",
};

static void print_finding(enum finding kind, const char *path, const char *why)
{
	report_status(""); /* erases the progress bar */
	printf("%-9s", finding_words[kind]);
	report_escaped(stdout, path);
	if (why)
		printf(" (%s)", why);
	putchar('\n');
}

static void collect_finding(json_t *findings, enum finding kind, const char *path, const char *why)
{
	if (json_array_size(findings) >= JSON_FINDINGS_MAX)
		return;
	json_array_append_new(findings, json_pack("{ss so ss?}", "finding", finding_words[kind],
						  "path", text_json(path), "why", why));
}

void verify_report_add(enum finding kind, const char *path, const char *why, void *arg)
{
	const struct verify_report *report = arg;
	char absolute[2 * PATH_MAX];

	if (kind != FINDING_DAMAGED_RECORD) {
		snprintf(absolute, sizeof(absolute), "%s/%s", report->prefix, path);
		path = absolute;
	}
	if (report->findings)
		collect_finding(report->findings, kind, path, why);
	else
		print_finding(kind, path, why);
}

static void print_comparison(const struct verify_result *result)
{
	const char *compared_with = result->by_manifest ? "manifest" : "source";
	const uint64_t *counts = result->counts;

	if (verify_count_changes(result) == 0)
		printf("; the %s is unchanged", compared_with);
	else
		printf("; in the %s %" PRIu64 " added, %" PRIu64 " changed, %" PRIu64 " removed",
		       compared_with, counts[FINDING_ADDED], counts[FINDING_CHANGED],
		       counts[FINDING_REMOVED]);
	if (result->by_manifest)
		fputs(" (it gives sizes, so the source was not asked)", stdout);
}

void verify_report_print_summary(const struct verify_report *report,
				 const struct verify_result *result)
{
	report_escaped(stdout, report->prefix);
	printf(": checked %s, %s; ", text_count(result->files, "file").text,
	       text_size((double)result->bytes).text);
	if (verify_count_damage(result) > 0)
		printf("%" PRIu64 " damaged", verify_count_damage(result));
	else if (result->failed)
		fputs("not finished", stdout);
	else
		fputs("no damage", stdout);
	if (result->compared)
		print_comparison(result);
	if (result->repaired)
		fputs("; repaired", stdout);
	putchar('\n');
}

static json_t *change_count_or_null(const struct verify_result *result, enum finding kind)
{
	if (!result->compared)
		return json_null();
	return json_integer((json_int_t)result->counts[kind]);
}

json_t *verify_report_json(const struct verify_report *report, const struct verify_result *result)
{
	/* clang-format off */
	return json_pack("{so sI sI sI so so so sb sb so}",
			 "prefix", text_json(report->prefix),
			 "checked_files", (json_int_t)result->files,
			 "checked_bytes", (json_int_t)result->bytes,
			 "damaged_files", (json_int_t)verify_count_damage(result),
			 "added_files", change_count_or_null(result, FINDING_ADDED),
			 "changed_files", change_count_or_null(result, FINDING_CHANGED),
			 "removed_files", change_count_or_null(result, FINDING_REMOVED),
			 "repaired", result->repaired,
			 "failed", result->failed,
			 "findings", report->findings);
	/* clang-format on */
}
