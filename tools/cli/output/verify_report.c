#include "tools/cli/output/verify_report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "tools/util/report.h"
#include "tools/util/text.h"

/* A lost drive may take millions of files with it. The counts go on past this. */
#define LISTED_MAX 100000

static const char *const words[FINDING_KINDS] = { "damaged", "damaged", "added", "changed",
						  "removed" };

void verify_report_add(struct verify_report *findings, enum finding kind, const char *path,
		       const char *why)
{
	char whole[2 * PATH_MAX];

	findings->counts[kind]++;
	if (kind != FINDING_RECORD) {
		snprintf(whole, sizeof(whole), "%s/%s", findings->prefix, path);
		path = whole;
	}
	if (!findings->as_json) {
		report_status("");
		printf("%-9s", words[kind]);
		report_escaped(stdout, path);
		printf(why ? " (%s)\n" : "\n", why);
	} else if (json_array_size(findings->list) < LISTED_MAX) {
		findings->list = findings->list ?: json_array();
		json_array_append_new(findings->list,
				      json_pack("{ss so ss?}", "finding", words[kind], "path",
						text_json(path), "why", why));
	}
}

void verify_report_print_summary(struct verify_report *findings)
{
	const char *other = findings->by_manifest ? "manifest" : "source";
	const uint64_t *counts = findings->counts;

	report_escaped(stdout, findings->prefix);
	printf(": checked %s, %s; ", text_count(findings->files, "file").text,
	       text_size((double)findings->bytes).text);
	if (verify_report_damage(findings) > 0)
		printf("%" PRIu64 " damaged", verify_report_damage(findings));
	else
		fputs(findings->failed ? "not finished" : "no damage", stdout);
	if (findings->compared && verify_report_changes(findings) == 0)
		printf("; the %s is unchanged", other);
	else if (findings->compared)
		printf("; in the %s %" PRIu64 " added, %" PRIu64 " changed, %" PRIu64 " removed",
		       other, counts[FINDING_ADDED], counts[FINDING_CHANGED],
		       counts[FINDING_REMOVED]);
	if (findings->compared && findings->by_manifest)
		fputs(" (it gives sizes, so the source was not asked)", stdout);
	puts(findings->repaired ? "; repaired" : "");
}

static json_t *json_changes(const struct verify_report *findings, enum finding kind)
{
	return findings->compared ? json_integer((json_int_t)findings->counts[kind]) : json_null();
}

json_t *verify_report_json(struct verify_report *findings)
{
	json_t *list = findings->list ?: json_array();

	if (!findings->prefix)
		return list;
	return json_pack("{so sI sI sI so so so sb sb so}", "prefix", text_json(findings->prefix),
			 "checked_files", (json_int_t)findings->files, "checked_bytes",
			 (json_int_t)findings->bytes, "damaged_files",
			 (json_int_t)verify_report_damage(findings), "added_files",
			 json_changes(findings, FINDING_ADDED), "changed_files",
			 json_changes(findings, FINDING_CHANGED), "removed_files",
			 json_changes(findings, FINDING_REMOVED), "repaired", findings->repaired,
			 "failed", findings->failed, "findings", list);
}
