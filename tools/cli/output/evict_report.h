/* Prints the result of `evict`, `rm` and `gc`: how much space each dataset gave up. */
#ifndef TOOLS_CLI_OUTPUT_EVICT_REPORT_H
#define TOOLS_CLI_OUTPUT_EVICT_REPORT_H

#include <jansson.h>

#include "cachestore/space/evict.h"

struct evict_report {
	struct cs_eviction eviction; /* whatever is freed through this is added to the report */
	json_t *bytes_by_prefix;     /* a JSON object, used as a map */
	bool failed;		     /* an error has been reported */
};

void evict_report_init(struct evict_report *report);
/* Prints the report, and releases it. Returns false if anything failed, here or before. */
bool evict_report_finish(struct evict_report *report, bool as_json);

/* Prints the report for a single dataset. Returns false after reporting an error. */
bool evict_report_print_one(const char *prefix, uint64_t bytes, bool as_json);

#endif
