/* Reads the nodes of a pool from a definition, and works out which of them owns each file. */
#include "cachestore/space/pool_partition.h"

#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/read/index_query.h"

bool cs_pool_read(struct cs_pool *pool, const struct cs_definition *definition)
{
	const char *rest = cs_definition_get(definition, CS_KEY_NODES, NULL);
	const char *self = cs_definition_get(definition, CS_KEY_SELF, NULL);

	pool->count = 0;
	pool->self = CS_POOL_MAX;
	if (!rest)
		return false;
	if (!self)
		self = "";
	while (*rest && pool->count < CS_POOL_MAX) {
		const size_t length = strcspn(rest, ",");

		pool->nodes[pool->count] = (struct cs_pool_node){
			.name = rest,
			.length = length,
			.hash = cs_hash(rest, length, 0),
		};
		if (length == strlen(self) && memcmp(rest, self, length) == 0)
			pool->self = pool->count;
		pool->count++;
		rest += length;
		if (*rest == ',')
			rest++;
	}
	return pool->self < pool->count;
}

unsigned cs_pool_owner(const struct cs_pool *pool, const char *path)
{
	const uint64_t hash = cs_hash(path, strlen(path), 0);
	uint64_t highest = 0;
	unsigned owner = 0;

	for (unsigned i = 0; i < pool->count; i++) {
		const uint64_t pair[] = { hash, pool->nodes[i].hash };
		const uint64_t weight = cs_hash(pair, sizeof(pair), 0);

		if (weight > highest) {
			highest = weight;
			owner = i;
		}
	}
	return owner;
}

int cs_pool_partition(struct cs_id_set *out, const struct cs_definition *definition,
		      const struct cs_index *index)
{
	char path[PATH_MAX];
	struct cs_pool pool;
	struct cs_scan scan;
	int rc;

	*out = (struct cs_id_set){ 0 };
	if (!cs_pool_read(&pool, definition))
		return 0;
	rc = cs_id_set_init(out, index->next_id);
	if (rc < 0)
		return rc;
	/* A job may ask for a file by any of its hard links, so the owner of each link keeps it. */
	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		rc = cs_scan_path(&scan, path);
		if (rc < 0)
			return rc;
		if (S_ISREG(scan.entry.mode) && cs_pool_owner(&pool, path) == pool.self)
			cs_id_set_assign(out, scan.entry.id, true);
	}
	return rc < 0 ? rc : 1;
}
