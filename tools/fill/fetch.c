#include "tools/fill/fetch.h"

#include "cachestore/reclaim.h"
#include "cachestore/verify.h"
#include "tools/fill/missing.h"
#include "tools/fill/unpack.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

static void add_result(struct fill *fill, const struct engine_result *result)
{
	fill->result->failed_files += result->failed;
	fill->changed += result->changed;
	fill->gave_up |= result->gave_up;
}

static int download_shards(struct fill *fill, const struct shards *shards)
{
	struct engine_result result;
	struct progress progress;
	int rc;

	if (shards->count == 0)
		return 0;
	shards_start_progress(shards, &progress, fill->request->progress_interval);
	rc = shards_download(&fill->spool, shards->items, shards->count,
			     fill_job(fill, NULL, &progress), &result);
	progress_stop(&progress);
	add_result(fill, &result);
	return rc;
}

static int fetch_files(struct fill *fill, const struct unpack *unpack, struct store *store,
		       struct progress *progress)
{
	const struct cs_index *index = &fill->update.index;
	struct missing missing = { .index = index,
				   .slots = unpack->slots,
				   .store = store,
				   .shards = unpack->by_range,
				   .shard_count = unpack->by_range_count };
	struct engine_job job = fill_job(fill, missing_orders(&missing), progress);
	struct engine_result result;
	int rc;

	job.unproven = *fill->address != '/' && fill->result->missing_bytes == index->totals.bytes;
	rc = engine_run(&job, &result);
	add_result(fill, &result);
	return rc;
}

static int store_missing(struct fill *fill, struct unpack *unpack, struct cs_slots *slots)
{
	struct fill_result *result = fill->result;
	struct progress progress;
	uint64_t files, bytes;
	struct store *store;
	int closed, rc = store_open(&store, slots, fill->update.index.totals.bytes);

	if (rc < 0)
		return rc;
	progress_start(&progress, "fetched", result->missing_files, result->missing_bytes,
		       fill->request->progress_interval);
	rc = unpack_spooled(unpack, store, &progress);
	if (rc == 0 && !fill->gave_up)
		rc = fetch_files(fill, unpack, store, &progress);
	closed = store_close(store, &files, &bytes);
	progress_stop(&progress);

	result->failed_files += unpack->failed;
	result->fetched_files += files;
	result->fetched_bytes += bytes;
	result->missing_files -= files;
	result->missing_bytes -= bytes;
	return rc ?: closed;
}

static int fetch_missing(struct fill *fill, struct cs_slots *slots)
{
	struct unpack unpack = { fill, slots };
	int rc = unpack_plan(&unpack);

	if (rc == 0)
		rc = download_shards(fill, &unpack.to_download);
	if (rc == 0)
		rc = store_missing(fill, &unpack, slots);
	unpack_release(&unpack);
	return rc;
}

static void report_rot(const char *path, void *arg)
{
	const struct fill *fill = arg;

	report("the cached copy of '%s/%s' was damaged", fill->prefix, path);
}

static int reclaim(struct fill *fill, struct cs_slots *slots)
{
	const struct cs_index *index = &fill->update.index;
	const char *cache = fill->request->cache;
	struct fill_result *result = fill->result;
	struct cs_survey survey = { 0 };
	int rc = 0;

	if (fill->request->verify && result->fetched_files == 0)
		rc = cs_verify(index, slots, report_rot, fill);
	if (rc == 0)
		rc = cs_reclaim(index, slots, &survey);
	if (survey.disturbed)
		cs_cache_announce(cache);
	if (survey.lost_files > 0)
		report("the cached copy of %s was damaged or missing",
		       text_count(survey.lost_files, "file").text);
	if (survey.cramped)
		report("the disk of '%s' is too full to return the space of deleted files (free some "
		       "space and run the fill again)",
		       cache);
	result->surveyed = rc == 0;
	result->totals = index->totals;
	result->missing_files = survey.missing_files;
	result->missing_bytes = survey.missing_bytes;
	result->failed_files = result->absent_files;
	return rc;
}

/* Space is returned first, since the new files may need it. */
bool reclaim_and_fetch(struct fill *fill)
{
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, &fill->update.dataset, fill->update.index.next_id, true)
			 ?: reclaim(fill, &slots);

	if (rc == 0 && fill->result->missing_files > 0 && !fill->request->index_only)
		rc = fetch_missing(fill, &slots);
	if (rc == 0 && !fill->request->index_only)
		rc = cs_spool_prune(&fill->spool, NULL, NULL);
	cs_slots_close(&slots);
	return !report_failed(rc, "write to the cache", fill->request->cache) && !fill->gave_up;
}
