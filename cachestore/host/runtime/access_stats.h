/*
 * Who reads a dataset, and what they have opened.
 *
 * The counts are a run-time file of each user, outside the stored format. Readers add to it through
 * a shared mapping, a cache line for each processor, so a count costs no system call and is not
 * lost with a process that is killed.
 *
 * Threads: counting and touching may overlap, across processes too.
 */
#ifndef CACHESTORE_HOST_RUNTIME_ACCESS_STATS_H
#define CACHESTORE_HOST_RUNTIME_ACCESS_STATS_H

#include "cachestore/host/read/dataset.h"

#define CS_ACCESS_STATS_STRIPES 64
#define CS_ACCESS_STATS_RECENT 6 /* ids that each stripe remembers */

/* Closed when zeroed. */
struct cs_access_stats {
	struct cs_access_stats_file *file;
};

/* Opens the calling user's counts, and makes them if need be. */
int cs_access_stats_open(struct cs_access_stats *usage, const struct cs_dataset *dataset);
void cs_access_stats_close(struct cs_access_stats *usage);

/* These do nothing unless the counts are open. */
void cs_access_stats_count(struct cs_access_stats *usage, uint64_t id, bool hit);
/* Notes the time. */
void cs_access_stats_touch(struct cs_access_stats *usage);

/* Returns a descriptor. The dataset counts as in use for as long as that is open. */
int cs_access_stats_attend(const struct cs_dataset *dataset);
/* Whether any process of any user attends. */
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
unsigned cs_recent_opens_read(struct cs_recent_opens *trail, const struct cs_access_stats *usage);

#endif
