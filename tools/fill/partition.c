/* In a pool, a node fetches the files that it owns, and those come before any others. */
#include "cachestore/write/pack_writer.h"
#include "cachestore/write/slot_update.h"
#include "tools/fill/fetch.h"

int partition_find(struct fill *fill)
{
	const struct cs_definition *definition = &fill->request->definition;
	const int rc = cs_pool_partition(&fill->share, definition, &fill->update.index);
	struct cs_pool pool;

	fill->result->peers = cs_pool_read(&pool, definition) ? pool.count : 0;
	return rc < 0 ? rc : 0;
}

int partition_count(struct fill *fill, uint64_t *missing_cost)
{
	struct fill_result *result = fill->result;
	struct cs_scan scan;
	int rc;

	*missing_cost = result->share_files = result->share_missing_files = 0;
	for (rc = cs_scan_all(&scan, &fill->update.index); rc > 0; rc = cs_scan_next(&scan)) {
		if (!cs_entry_has_bytes(&scan.entry) || !cs_id_set_has(&fill->share, scan.entry.id))
			continue;
		result->share_files++;
		if (cs_slots_is_uncached(&fill->slots, &scan.entry)) {
			result->share_missing_files++;
			*missing_cost += cs_file_cost(scan.entry.size);
		}
	}
	return rc;
}

int partition_make_room(struct fill *fill)
{
	uint64_t *cost = &fill->wanted_cost;
	int rc = partition_count(fill, cost) ?: fit_limits(fill, *cost, &fill->share);

	fill->wanted = &fill->share;
	/* Its own files may have gone with a pack of copies, and then they need room too. */
	for (uint64_t made = 0;
	     rc == 0 && (rc = partition_count(fill, cost)) == 0 && *cost > made;) {
		made = *cost;
		rc = cs_quota_acquire(&fill->room, made) ?: fit_room(fill, made, &fill->share);
	}
	return rc;
}
