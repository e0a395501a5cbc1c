/* A list of shards, and how they get from the source into the spool. */
#ifndef TOOLS_FILL_SHARDS_H
#define TOOLS_FILL_SHARDS_H

#include "tools/fill/run.h"

#define SHARDS_MAX 5000000

/* It owns their paths and tags. Empty when zeroed. */
struct shards {
	struct cs_shard *items;
	size_t count;
};

/* Adds a copy. -E2BIG: there are too many. */
int shards_add(struct shards *shards, const struct cs_shard *shard);
/* Sorts them by id, and drops repeats. */
void shards_sort(struct shards *shards);
/* In a sorted list. NULL if there is none. */
struct cs_shard *shards_find(const struct shards *shards, uint64_t id);
void shards_release(struct shards *shards);

uint64_t shards_bytes(const struct shards *shards);
/* Starts to show how the reading of them all goes. */
void shards_start_progress(const struct shards *shards, struct progress *progress, double interval);
/* Fetches those that the spool lacks. `job` needs no `orders`. Otherwise as engine_run(). */
int shards_download(const struct cs_spool *spool, const struct cs_shard *items, size_t count,
		    struct engine_job job, struct engine_result *out);

#endif
