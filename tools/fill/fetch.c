#include "tools/fill/fetch.h"

#include <sys/param.h>

#include "cachestore/host/read/source.h"
#include "cachestore/host/runtime/access_stats.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/drive_list_update.h"
#include "cachestore/write/mirror.h"
#include "tools/fill/sharing.h"
#include "tools/fill/unpack.h"
#include "tools/ingest/missing.h"
#include "tools/util/report.h"

int intake_open(struct intake *intake, struct fill *fill, uint64_t cost, double commit_seconds)
{
	const struct fill_result *result = fill->result;
	const int64_t left = fill->request->follow ? CS_UNLIMITED : cs_quota_left(&fill->room);
	const double fits = (double)MIN((int64_t)cost, MAX(left, 0));
	const double share = fits < (double)fill->survey.missing_cost
				     ? fits / (double)fill->survey.missing_cost
				     : 1;
	int rc = ingest_open(&intake->store, &fill->update.index, &fill->slots, &fill->room,
			     commit_seconds);

	if (rc == 0)
		progress_start(&intake->progress, "fetched",
			       (uint64_t)(share * (double)result->missing_files),
			       (uint64_t)(share * (double)result->missing_bytes),
			       fill->request->progress_interval);
	return rc;
}

int intake_close(struct intake *intake, struct fill *fill, int rc)
{
	struct fill_result *result = fill->result;
	uint64_t files, bytes;
	const int closed = ingest_close(intake->store, &files, &bytes);

	progress_stop(&intake->progress);
	result->fetched_files += files;
	result->fetched_bytes += bytes;
	result->missing_files -= MIN(files, result->missing_files);
	result->missing_bytes -= MIN(bytes, result->missing_bytes);
	return rc ?: closed;
}

static int download_shards(struct fill *fill, const struct shards *shards)
{
	struct engine_result result;
	struct progress progress;
	int rc;

	if (shards->count == 0)
		return 0;
	cs_quota_release(&fill->room, -(int64_t)shards_bytes(shards));
	shards_start_progress(shards, &progress, fill->request->progress_interval);
	rc = shards_download(&fill->spool, shards->items, shards->count,
			     fill_job(fill, NULL, &progress), &result);
	progress_stop(&progress);
	fill_add_result(fill, &result);
	return rc;
}

static int fetch_files(struct fill *fill, const struct unpack *unpack, struct intake *intake)
{
	const struct cs_index *index = &fill->update.index;
	struct missing missing = { .index = index,
				   .slots = &fill->slots,
				   .store = intake->store,
				   .shards = unpack->by_range,
				   .shard_count = unpack->by_range_count,
				   .only = fill->wanted,
				   .except = &fill->ordered };
	struct engine_job job = fill_job(fill, missing_transfers(&missing), &intake->progress);
	struct engine_result result;
	int rc;

	job.unproven = !cs_source_is_path(fill->address) &&
		       fill->result->missing_bytes == index->totals.bytes;
	rc = engine_run(&job, &result);
	fill_add_result(fill, &result);
	return rc;
}

static uint64_t wanted_cost(const struct fill *fill)
{
	return fill->wanted ? fill->wanted_cost : fill->survey.missing_cost;
}

/* Shards take room until they are unpacked, so they may come in rounds. 1: there is another. */
static int fetch_round(struct fill *fill, struct unpack *unpack)
{
	const uint64_t troubles = fill->result->failed_files + fill->changed;
	const uint64_t fetched = fill->result->fetched_files;
	struct intake intake;
	bool again;
	int rc = unpack_plan(unpack) ?: download_shards(fill, &unpack->to_download);

	if (rc != 0 || (rc = intake_open(&intake, fill, wanted_cost(fill), INGEST_STEADY)) != 0)
		return rc;
	rc = unpack_spooled(unpack, intake.store, &intake.progress);
	fill->result->failed_files += unpack->failed;
	again = unpack->put_off && unpack->stored > 0 &&
		fill->result->failed_files + fill->changed == troubles;
	if (rc == 0 && !fill->gave_up && !again)
		rc = fetch_files(fill, unpack, &intake);
	return intake_close(&intake, fill, rc) ?: again && fill->result->fetched_files > fetched;
}

/*
 * A new claim finds what the last one had set aside for its packs, and did not need. After an order
 * that did not fit, other files would get that room before the order's next.
 */
static int fetch_rest(struct fill *fill, bool has_claim)
{
	/* A shard and its members are both on the disk for a moment. */
	const uint64_t wanted = wanted_cost(fill) << cs_shard_any(&fill->update.index);
	int rc = 1;

	while (rc > 0 && wanted > 0 && fill->result->missing_files > 0 && !fill->gave_up) {
		struct unpack unpack = { fill };

		rc = (has_claim ? 0 : cs_quota_acquire(&fill->room, wanted))
			     ?: fetch_round(fill, &unpack);
		has_claim = false;
		unpack_release(&unpack);
	}
	return MIN(rc, 0);
}

/* The other nodes count on this one's share, so that comes even before its own job's order. */
static int fetch_share(struct fill *fill, struct read_order *order)
{
	const int rc = partition_make_room(fill) ?: fetch_rest(fill, false);

	if (rc != 0 || !order)
		return rc;
	cs_id_set_add_all(&order->listed, &fill->share);
	return fit_recount(fill) ?: fetch_order(fill, order);
}

static int fetch(struct fill *fill, struct read_order *order)
{
	const struct fill_request *request = fill->request;
	int rc;

	fill->wanted = request->only;
	fill->wanted_cost = request->only_cost;
	if (request->index_only)
		return fit_limits(fill, 0, NULL);
	if (fill->result->peers > 0 && !request->only) {
		rc = fetch_share(fill, order);
	} else {
		rc = order ? fetch_order(fill, order) : fit_limits(fill, wanted_cost(fill), NULL);
		if (rc == 0 && !request->follow)
			rc = fetch_rest(fill, order && fill->room.reached);
	}
	/* What was recycled is missing again. */
	if (rc == 0 && request->follow)
		rc = fit_recount(fill);
	return rc ?: cs_spool_prune(&fill->spool, NULL, NULL);
}

/* These take room too, so they come first. The dataset can do without any of them. */
static void make_extras(const struct fill *fill)
{
	const struct cs_dataset *dataset = &fill->update.dataset;
	unsigned drive;
	const int rc = cs_mirror_update(dataset, &fill->update.index, &drive);
	struct cs_access_stats usage = { 0 };

	if (rc < 0)
		report("cannot copy the index to the drive '%s': %s", dataset->cache->drives[drive],
		       cs_strerror(rc));
	report_failed(cs_drive_list_update(dataset->cache), "record the drives of",
		      dataset->cache->dir);
	cs_access_stats_open(&usage, dataset);
	cs_access_stats_close(&usage);
}

bool reclaim_and_fetch(struct fill *fill)
{
	const struct read_order_file *file = &fill->request->order;
	const struct cs_dataset *dataset = &fill->update.dataset;
	const struct cs_index *index = &fill->update.index;
	struct fill_result *result = fill->result;
	struct read_order order = { 0 };
	bool done = !file->name || read_order_load(&order, file, index);
	int rc = 0;

	result->totals = index->totals;
	result->failed_files = result->absent_files;
	fill_init_room(fill);
	make_extras(fill);
	if (done) {
		rc = cs_slots_open(&fill->slots, dataset, index->next_id, true);
		rc = rc ?: partition_find(fill);
		rc = rc ?: fit_reclaim(fill);
		rc = rc ?: fetch(fill, file->name ? &order : NULL);
	}
	if (done && rc == 0 && result->peers > 0)
		rc = partition_count(fill, &fill->wanted_cost);
	if (done && rc == 0 && fill->changed == 0)
		rc = sharing_report(fill);
	result->limit = result->missing_files > 0 ? fill->room.reached : CS_LIMIT_NONE;
	if (done && rc == 0)
		cs_fill_stats_write(dataset, index, result->missing_files, result->missing_bytes,
				    true);

	cs_id_set_release(&fill->ordered);
	cs_id_set_release(&fill->share);
	cs_slots_close(&fill->slots);
	read_order_release(&order);
	return !report_failed(rc, "write to the cache", fill->request->cache->dir) && done &&
	       !fill->gave_up;
}
