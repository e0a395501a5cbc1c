/*
 * The fetch-and-store engine: feeds a source the files that an index has and the cache lacks,
 * retries what may pass, and stores the results.
 */
#ifndef TOOLS_FILL_ENGINE_H
#define TOOLS_FILL_ENGINE_H

#include "cachestore/index.h"
#include "cachestore/slots.h"
#include "tools/fill/progress.h"
#include "tools/source/source.h"

struct engine_job {
	struct source *source;
	const char *source_name;
	const struct cs_index *index;
	struct cs_slots *slots; /* writable, with every id provided */
	struct progress *progress;
	unsigned retries;
	bool changes_are_failures; /* else they are only counted, for another listing to mend */
};

struct engine_result {
	uint64_t files, bytes; /* stored */
	uint64_t failed;       /* each has been reported by name */
	uint64_t changed;
};

/* Fails if the cache could not be written. What was stored until then is kept, and counted. */
int engine_run(const struct engine_job *job, struct engine_result *out);

#endif
