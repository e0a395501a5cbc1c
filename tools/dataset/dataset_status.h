/* Reads the status of datasets: their totals, what is cached, and how jobs have used them. */
#ifndef TOOLS_DATASET_DATASET_STATUS_H
#define TOOLS_DATASET_DATASET_STATUS_H

#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/runtime/activity.h"
#include "cachestore/space/disk_usage.h"
#include "cachestore/space/fill_stats.h"

struct dataset_status {
	char *prefix;
	char *source;	    /* NULL if the dataset's header cannot be read */
	char *group;	    /* the group that it is shared with, or NULL */
	char *node;	    /* this node's name in the dataset's pool, or NULL */
	unsigned pool_size; /* the number of nodes in that pool, or 0 */
	int error; /* 0, or why it cannot be read; `totals` and `fill_stats` are then zeros */
	struct cs_totals totals;
	struct cs_fill_stats fill_stats;
	struct cs_activity counts; /* the hits and misses of this user's jobs */
	uint64_t damage_reports;   /* that those jobs have left since the last fill */
	uint32_t format;	   /* the version of its index, or 0 after an error */
	bool has_partial_files;
	struct cs_limits limits;
	uint64_t disk_bytes;
	bool in_use, pinned;
};

/* The items are sorted by prefix. The list owns them, and their strings. */
struct status_list {
	struct dataset_status *items;
	size_t count;
};

/*
 * Fills a zeroed list with the status of the dataset called `name`. If `name` is NULL, it gives all
 * the datasets that the user may read. A cache that does not exist gives an empty list. Returns 0
 * or a negative errno. Call status_list_release() in either case.
 */
int status_list_read(struct status_list *out, const struct cs_cache *cache, const char *name);
void status_list_release(struct status_list *statuses);

static inline uint64_t dataset_status_cached_files(const struct dataset_status *status)
{
	return status->totals.files - status->fill_stats.missing_files;
}

static inline uint64_t dataset_status_cached_bytes(const struct dataset_status *status)
{
	return status->totals.bytes - status->fill_stats.missing_bytes;
}

#endif
