/* The state of one fill, which its steps share. Each step reports its own errors. */
#ifndef TOOLS_FILL_RUN_H
#define TOOLS_FILL_RUN_H

#include "cachestore/spool.h"
#include "cachestore/update.h"
#include "tools/fill/engine.h"
#include "tools/fill/fill.h"

struct fill {
	const struct fill_request *request;
	struct fill_result *result;
	const char *prefix, *address;
	const char *archive; /* its name in the source, if the address is an archive's */
	struct timespec started;
	struct source *source;
	struct tuner tuner;
	struct cs_update update;
	struct cs_spool spool;

	/* Files that change between the listing and their fetch get one more listing. */
	bool last_round;
	uint64_t changed;
	bool gave_up; /* on the source */
};

/* The job that the steps have in common. */
static inline struct engine_job fill_job(struct fill *fill, struct orders *orders,
					 struct progress *progress)
{
	return (struct engine_job){
		.source = fill->source,
		.tuning = &fill->request->tuning,
		.tuner = &fill->tuner,
		.orders = orders,
		.progress = progress,
		.changes_are_failures = fill->last_round,
	};
}

#endif
