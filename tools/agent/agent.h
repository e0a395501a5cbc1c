/*
 * The agent fetches the files of one dataset that a job finds missing from the cache. The shim
 * starts it, so it has the job's credentials, and it exits when it is idle. Their messages are in
 * cachestore/host/runtime/miss_protocol.h, and agent.c describes the path of a miss.
 */
#ifndef TOOLS_AGENT_AGENT_H
#define TOOLS_AGENT_AGENT_H

#include "cachestore/host/read/dataset.h"
#include "tools/source/common/source.h"

/* All of the agent's threads read these, and none changes them. */
struct agent_settings {
	const struct cs_cache *cache;
	const char *name; /* of the dataset */
	uint64_t seed;	  /* tells the job's dataset from a later one of the same name */
	struct source_tuning tuning;
	double miss_timeout; /* a miss fails once nothing has arrived for this many seconds */

	/* The job's own limits on space, which override the stored ones. */
	int64_t cache_size; /* negative if the job sets none */
	struct cs_definition limits;
};

/* Serves the listening socket until the agent is idle, and then ends the process. */
_Noreturn void agent_run(const struct agent_settings *settings, int listener);

#endif
