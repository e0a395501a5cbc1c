/*
 * The agent: fetches the files of one dataset that a job finds missing, with the job's credentials.
 * The shim starts it, and it leaves when idle. cachestore/host/runtime/miss_protocol.h has what the
 * two say.
 */
#ifndef TOOLS_AGENT_AGENT_H
#define TOOLS_AGENT_AGENT_H

#include "cachestore/host/read/dataset.h"
#include "tools/source/common/source.h"

struct agent_settings {
	const struct cs_cache *cache;
	const char *name; /* the dataset's */
	uint64_t seed;
	struct source_tuning tuning;
	double patience; /* as in struct engine_job */
	/* The job's own limits, which go before the stored ones. */
	int64_t cache_size; /* negative if it has none */
	struct cs_definition limits;
};

/* Serves the listening socket until it is idle, and ends the process. */
_Noreturn void agent_run(const struct agent_settings *settings, int listener);

#endif
