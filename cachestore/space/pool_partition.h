/*
 * A pool is a set of nodes that each keep one partition of a dataset. Rendezvous hashing gives each
 * path an owner. So nodes that have the same list of nodes agree without talking to each other, and
 * a node that joins or leaves moves only its own partition.
 */
#ifndef CACHESTORE_SPACE_POOL_PARTITION_H
#define CACHESTORE_SPACE_POOL_PARTITION_H

#include "cachestore/host/read/index.h"
#include "cachestore/util/id_set.h"

#define CS_POOL_MAX 1024

/* The names point into the definition that the pool was read from. */
struct cs_pool {
	unsigned count;
	unsigned self; /* this node's number */
	struct cs_pool_node {
		const char *name; /* HOST:PORT, without a NUL */
		size_t length;
		uint64_t hash;
	} nodes[CS_POOL_MAX];
};

/* Returns false if the dataset is in no pool. */
bool cs_pool_read(struct cs_pool *pool, const struct cs_definition *definition);
/* Returns the number of the node that owns a path, which starts at the dataset's root. */
unsigned cs_pool_owner(const struct cs_pool *pool, const char *path);
/*
 * Makes the set of this node's files. Returns 1, 0 if there is no pool, or an error. Release the
 * set in each case.
 */
int cs_pool_partition(struct cs_id_set *out, const struct cs_definition *definition,
		      const struct cs_index *index);

#endif
