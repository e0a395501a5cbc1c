/* A list of shards, and their download from the source into the spool. */
#ifndef TOOLS_FILL_SHARDS_H
#define TOOLS_FILL_SHARDS_H

#include "cachestore/write/spool.h"
#include "tools/transfer/engine.h"

#define SHARDS_MAX 5000000

/* The list owns the shards' paths and tags. It is empty when zeroed. */
struct shards {
	struct cs_shard *items;
	size_t count;
};

/* Adds a copy. -E2BIG: there are too many. */
int shards_add(struct shards *shards, const struct cs_shard *shard);
/* Sorts the list by id, and drops repeats. */
void shards_sort(struct shards *shards);
/* Searches a sorted list. Returns NULL if no shard has that id. */
struct cs_shard *shards_find(const struct shards *shards, uint64_t id);
/* Leaves the list empty. */
void shards_release(struct shards *shards);

uint64_t shards_bytes(const struct shards *shards);
/* Starts to show the progress of downloading them all. */
void shards_start_progress(const struct shards *shards, struct progress *progress, double interval);
/*
 * Downloads those of the shards that the spool lacks. `engine_settings` must have its `progress`,
 * and gets its transfers here. The rest is as for engine_run().
 */
int shards_download(const struct cs_spool *spool, const struct cs_shard *items, size_t count,
		    struct engine_settings engine_settings, struct engine_result *out);

#endif
