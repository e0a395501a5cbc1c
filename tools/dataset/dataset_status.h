/* How a dataset stands, as `larder status` shows it. */
#ifndef TOOLS_DATASET_DATASET_STATUS_H
#define TOOLS_DATASET_DATASET_STATUS_H

#include <jansson.h>

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/runtime/activity.h"
#include "cachestore/space/disk_usage.h"
#include "cachestore/space/fill_stats.h"

struct dataset_status {
	char *prefix, *source; /* the source is NULL if the dataset's header cannot be read */
	char *group;	       /* that it is shared with, or NULL */
	char *node;	       /* what this node is called in its pool, or NULL */
	unsigned peers;
	int error; /* then the totals and the fill_stats are zeros */
	struct cs_totals totals;
	struct cs_fill_stats fill_stats;
	struct cs_counts counts;
	struct cs_limits limits;
	uint64_t disk_bytes;
	bool in_use, pinned;
};

/* By prefix. Empty when zeroed. */
struct status_list {
	struct dataset_status *items;
	size_t count;
};

/*
 * Of the dataset of that name, or with NULL of all that the user may read. Release it either
 * way.
 */
int status_list_read(struct status_list *out, const struct cs_cache *cache, const char *name);
void status_list_release(struct status_list *statuses);

json_t *dataset_status_json(const struct dataset_status *status);
/* Rounded down, so that 100% means all. */
double dataset_status_percent(uint64_t part, uint64_t whole);

static inline uint64_t dataset_status_cached_files(const struct dataset_status *status)
{
	return status->totals.files - status->fill_stats.missing_files;
}

static inline uint64_t dataset_status_cached_bytes(const struct dataset_status *status)
{
	return status->totals.bytes - status->fill_stats.missing_bytes;
}

#endif
