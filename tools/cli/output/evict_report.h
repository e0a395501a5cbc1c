/* What `evict`, `rm` and `gc` print: the space that each dataset gave up. */
#ifndef TOOLS_CLI_OUTPUT_EVICT_REPORT_H
#define TOOLS_CLI_OUTPUT_EVICT_REPORT_H

#include <jansson.h>

#include "cachestore/space/evict.h"
#include "tools/options/options.h"

struct evict_report {
	struct cs_eviction eviction; /* its `done` adds to the rest */
	json_t *datasets;	     /* their bytes, by prefix */
	bool failed;
};

void evict_report_init(struct evict_report *freed);
/* Prints it and releases it. Returns the exit status. */
int evict_report_print(struct evict_report *freed, const struct options *options);

/* All of a command that does `act` to the dataset at its operand. That reports its own errors. */
int evict_report_run(const struct options *options,
		     bool (*act)(const struct cs_cache *cache, const char *name,
				 const char *prefix));

#endif
