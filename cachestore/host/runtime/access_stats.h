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

#define CS_USAGE_STRIPES 64
#define CS_USAGE_RECENT 6 /* ids that each stripe remembers */

/* Closed when zeroed. */
struct cs_usage {
	struct cs_usage_file *file;
};

/* Opens the calling user's counts, and makes them if need be. */
int cs_usage_open(struct cs_usage *usage, const struct cs_dataset *dataset);
void cs_usage_close(struct cs_usage *usage);

/* These do nothing unless the counts are open. */
void cs_usage_count(struct cs_usage *usage, uint64_t id, bool hit);
/* Notes the time. */
void cs_usage_touch(struct cs_usage *usage);

/* Returns a descriptor. The dataset counts as in use for as long as that is open. */
int cs_usage_attend(const struct cs_dataset *dataset);
/* Whether any process of any user attends. */
bool cs_usage_any(const struct cs_dataset *dataset);

struct cs_counts {
	uint64_t hits, misses;
	uint64_t used_at; /* nanoseconds since 1970, or 0 */
};

/* The calling user's, but for the time of a shared dataset. Makes nothing. */
struct cs_counts cs_usage_read(const struct cs_dataset *dataset);

/* A sample of what readers open: the last few files on each processor. Zero it first. */
struct cs_trail {
	uint64_t seen[CS_USAGE_STRIPES * CS_USAGE_RECENT];
	uint64_t fresh[CS_USAGE_STRIPES * CS_USAGE_RECENT];
};

/* Puts the ids that are new since the last call in `fresh`, in no order, and returns how many. */
unsigned cs_trail_read(struct cs_trail *trail, const struct cs_usage *usage);

#endif
