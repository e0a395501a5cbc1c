/* How a dataset stands, as `larder status` shows it. */
#ifndef TOOLS_DATASET_DATASET_STATUS_H
#define TOOLS_DATASET_DATASET_STATUS_H

#include <jansson.h>

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/space/space.h"

struct standing {
	char *prefix, *source; /* the source is NULL if the dataset's header cannot be read */
	char *group;	       /* that it is shared with, or NULL */
	char *node;	       /* what this node is called in its pool, or NULL */
	unsigned peers;
	int error; /* then the totals and the tally are zeros */
	struct cs_totals totals;
	struct cs_tally tally;
	struct cs_counts counts;
	struct cs_limits limits;
	uint64_t disk_bytes;
	bool in_use, pinned;
};

/* By prefix. Empty when zeroed. */
struct standings {
	struct standing *items;
	size_t count;
};

/*
 * Of the dataset of that name, or with NULL of all that the user may read. Release it either
 * way.
 */
int standings_read(struct standings *out, const struct cs_cache *cache, const char *name);
void standings_release(struct standings *standings);

json_t *standing_json(const struct standing *standing);
/* Rounded down, so that 100% means all. */
double standing_percent(uint64_t part, uint64_t whole);

static inline uint64_t standing_cached_files(const struct standing *standing)
{
	return standing->totals.files - standing->tally.missing_files;
}

static inline uint64_t standing_cached_bytes(const struct standing *standing)
{
	return standing->totals.bytes - standing->tally.missing_bytes;
}

#endif
