/* What `larder verify` finds in one dataset, and how it is shown. */
#ifndef TOOLS_CLI_OUTPUT_VERIFY_REPORT_H
#define TOOLS_CLI_OUTPUT_VERIFY_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum finding {
	FINDING_RECORD, /* one of the cache's own files is damaged */
	FINDING_DAMAGED,
	FINDING_ADDED,
	FINDING_CHANGED,
	FINDING_REMOVED,
	FINDING_KINDS
};

/* Set the first two, and zero the rest. */
struct verify_report {
	const char *prefix; /* NULL for the cache itself */
	bool as_json;
	uint64_t files, bytes; /* that were read */
	uint64_t counts[FINDING_KINDS];
	bool compared, repaired;
	bool by_manifest; /* that gives sizes, so a comparison does not ask the source */
	bool failed;	  /* the check or the repair could not be finished, and has said why */
	json_t *list;
};

/* Prints it at once, or keeps it for the JSON. `path` is below the prefix, unless it is a record's.
 */
void verify_report_add(struct verify_report *findings, enum finding kind, const char *path,
		       const char *why);

static inline uint64_t verify_report_damage(const struct verify_report *findings)
{
	return findings->counts[FINDING_RECORD] + findings->counts[FINDING_DAMAGED];
}

static inline uint64_t verify_report_changes(const struct verify_report *findings)
{
	return findings->counts[FINDING_ADDED] + findings->counts[FINDING_CHANGED] +
	       findings->counts[FINDING_REMOVED];
}

/* Each of these releases them. */
void verify_report_print_summary(struct verify_report *findings);
json_t *verify_report_json(struct verify_report *findings);

#endif
