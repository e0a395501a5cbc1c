/* Prints what `larder verify` finds, as text or as JSON. */
#ifndef TOOLS_CLI_OUTPUT_VERIFY_REPORT_H
#define TOOLS_CLI_OUTPUT_VERIFY_REPORT_H

#include <jansson.h>

#include "tools/verify/verify.h"

/* The findings of one dataset, or of the cache's own file. */
struct verify_report {
	const char *prefix; /* NULL for the cache's own file */
	/* A JSON array that collects the findings. If it is NULL, each is printed at once. */
	json_t *findings;
};

/* Prints or collects a finding. It suits `found` of a verify_request, with a report as `arg`. */
void verify_report_add(enum finding kind, const char *path, const char *why, void *arg);

/* Prints the line that sums up a dataset. */
void verify_report_print_summary(const struct verify_report *report,
				 const struct verify_result *result);
/* Returns a dataset's JSON object, which takes over the report's `findings`. */
json_t *verify_report_json(const struct verify_report *report, const struct verify_result *result);

#endif
