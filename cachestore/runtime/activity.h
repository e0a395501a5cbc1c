/*
 * What jobs are doing with a dataset, as the tools read it from the counts that jobs keep; see
 * cachestore/host/runtime/access_stats.h.
 */
#ifndef CACHESTORE_RUNTIME_ACTIVITY_H
#define CACHESTORE_RUNTIME_ACTIVITY_H

#include "cachestore/host/runtime/access_stats.h"

/* Whether any process, of any user, is using the dataset. */
bool cs_access_stats_any(const struct cs_dataset *dataset);

struct cs_counts {
	uint64_t hits, misses;
	uint64_t used_at; /* nanoseconds since 1970, or 0 */
};

/* The calling user's, but for the time of a shared dataset. Makes nothing. */
struct cs_counts cs_access_stats_read(const struct cs_dataset *dataset);

/* A sample of what readers open: the last few files on each processor. Zero it first. */
struct cs_recent_opens {
	uint64_t seen[CS_ACCESS_STATS_STRIPES * CS_ACCESS_STATS_RECENT];
	uint64_t fresh[CS_ACCESS_STATS_STRIPES * CS_ACCESS_STATS_RECENT];
};

/* Puts the ids that are new since the last call in `fresh`, in no order, and returns how many. */
unsigned cs_recent_opens_read(struct cs_recent_opens *recent, const struct cs_access_stats *stats);

#endif
