/*
 * A pool: nodes that each keep a share of one dataset. Rendezvous hashing gives each path an owner,
 * so nodes that have the same members agree without a word, and a member that joins or leaves moves
 * only its own share.
 */
#ifndef CACHESTORE_SPACE_POOL_PARTITION_H
#define CACHESTORE_SPACE_POOL_PARTITION_H

#include "cachestore/host/read/index.h"
#include "cachestore/util/id_set.h"

#define CS_POOL_MAX 1024

/* It points into its definition. */
struct cs_pool {
	unsigned count, self;
	struct cs_pool_node {
		const char *name; /* HOST:PORT, without a NUL */
		size_t length;
		uint64_t hash;
	} nodes[CS_POOL_MAX];
};

/* False if the dataset is in no pool. */
bool cs_pool_read(struct cs_pool *pool, const struct cs_definition *definition);
/* The number of the member that owns a path from the dataset's root. */
unsigned cs_pool_owner(const struct cs_pool *pool, const char *path);
/* Makes the set of this node's files. Returns 1, or 0 if there is no pool. Release it either way.
 */
int cs_pool_partition(struct cs_id_set *out, const struct cs_definition *definition,
		      const struct cs_index *index);

#endif
