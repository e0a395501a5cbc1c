/* Brings a dataset's use of the disk into line with its index and its limits. */
#include "cachestore/space/fill_stats.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/retired.h"
#include "tools/fill/fetch.h"
#include "tools/ingest/budget.h"
#include "tools/util/report.h"
#include "tools/util/text.h"
#include "tools/verify/checksums.h"

static int take_survey(struct fill *fill, int rc)
{
	const struct cs_inventory *survey = &fill->survey;
	const char *cache = fill->request->cache->dir;
	struct fill_result *result = fill->result;

	if (survey->readers_affected)
		cs_cache_announce(cache);
	if (survey->lost_files > 0)
		report("the cached copy of %s was damaged or missing",
		       text_count(survey->lost_files, "file").text);
	if (survey->lacked_space)
		report("the disk of '%s' is too full to return the space of deleted files (free some "
		       "space and run the fill again)",
		       cache);

	/* Without it, `status` only has to count. */
	if (rc == 0)
		cs_fill_stats_write(&fill->update.dataset, &fill->update.index,
				    survey->missing_files, survey->missing_bytes, false);
	result->surveyed = rc == 0;
	result->missing_files = survey->missing_files;
	result->missing_bytes = survey->missing_bytes;
	result->dropped_bytes += survey->freed_bytes;
	return rc;
}

static void report_rot(const char *path, const char *why, void *arg)
{
	const struct fill *fill = arg;

	report("the cached copy of '%s/%s' was damaged: %s", fill->prefix, path, why);
}

static int verify(struct fill *fill)
{
	struct progress progress;
	struct checksums checksums = { &fill->update.index,
				       &fill->slots,
				       .may_use_uring =
					       fill->request->tuning.io != SOURCE_IO_THREADS,
				       .progress = &progress,
				       .found = report_rot,
				       .arg = fill };
	int rc;

	progress_start(&progress, "checked", 0, 0, fill->request->progress_interval);
	rc = checksums_check(&checksums);
	progress_stop(&progress);
	return rc;
}

int fit_reclaim(struct fill *fill)
{
	const int rc = fill->request->verify && fill->result->fetched_files == 0 ? verify(fill) : 0;

	return rc
		       ?: take_survey(fill, cs_reclaim(&fill->update.index, &fill->slots,
						       &fill->room, &fill->survey));
}

int fit_recount(struct fill *fill)
{
	return take_survey(fill, cs_inventory(&fill->update.index, &fill->slots, &fill->survey));
}

static int trim(struct fill *fill, uint64_t bytes, const struct cs_id_set *listed)
{
	const struct cs_index *index = &fill->update.index;

	if (fill->survey.cached_cost == 0)
		return 0;
	return take_survey(
		fill, listed ? cs_trim_unlisted(index, &fill->slots, &fill->room, listed, bytes,
						&fill->survey)
			     : cs_trim(index, &fill->slots, &fill->room, bytes, &fill->survey));
}

/* By how much the dataset is over a limit on size. What the disk lacks is not its doing. */
static uint64_t excess(const struct fill *fill)
{
	const int64_t spare = cs_quota_headroom(&fill->room);

	return spare < -CS_QUOTA_SLACK / 2 ? -spare : 0;
}

static int shrink(struct fill *fill, const struct cs_id_set *listed)
{
	int rc = cs_spool_prune(&fill->spool, NULL, NULL);
	uint64_t over = rc == 0 ? excess(fill) : 0;

	/* The source may no longer have what the job is going to read. */
	if (over > 0 && cs_pin_any(&fill->update.dataset)) {
		report("'%s' stays over its limit while a job has it pinned (run the fill again afterwards)",
		       fill->prefix);
		return 0;
	}
	if (over > 0 && listed) {
		rc = trim(fill, over, listed);
		over = rc == 0 ? excess(fill) : 0;
	}
	return over > 0 ? trim(fill, over, NULL) : rc;
}

int fit_limits(struct fill *fill, uint64_t wanted, const struct cs_id_set *listed)
{
	int rc;

	fill->result->evicted_bytes +=
		budget_evict_others(&fill->room, wanted, fill->request->progress_interval > 0);
	rc = excess(fill) > 0 ? shrink(fill, listed) : 0;
	return rc ?: cs_quota_acquire(&fill->room, wanted);
}

int fit_room(struct fill *fill, uint64_t needed, const struct cs_id_set *listed)
{
	const int64_t lacking = (int64_t)needed - cs_quota_left(&fill->room);
	int rc;

	if (lacking <= 0)
		return 0;
	/* The room that is freed needs some of itself, for the heads of its packs. */
	rc = trim(fill, lacking + lacking / 16 + CS_QUOTA_SLACK / 4, listed);
	return rc ?: cs_quota_acquire(&fill->room, needed);
}
