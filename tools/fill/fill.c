#include "tools/fill/fill.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cachestore/hash.h"
#include "cachestore/lease.h"
#include "cachestore/reclaim.h"
#include "cachestore/verify.h"
#include "tools/fill/engine.h"
#include "tools/fill/list.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

struct fill {
	const struct fill_request *request;
	struct fill_result *result;
	const char *prefix, *source_name;
	struct timespec started;
	struct source *source;
	struct cs_update update;
};

/* What a fill that succeeded leaves for identical ones that waited behind it. */
struct note {
	uint64_t request;
	struct timespec finished;
	struct cs_totals totals;
	uint64_t missing_files, missing_bytes;
};

static uint64_t request_hash(const struct fill_request *request)
{
	return cs_hash(request->definition.text, request->definition.length,
		       request->force | request->index_only << 1 | request->no_list << 2 |
			       request->verify << 3);
}

static bool adopt_result(const struct fill *fill, int lease)
{
	const struct timespec started = fill->started;
	struct note note;

	if (!cs_lease_read_note(lease, &note, sizeof(note)) ||
	    note.request != request_hash(fill->request) || note.finished.tv_sec < started.tv_sec ||
	    (note.finished.tv_sec == started.tv_sec && note.finished.tv_nsec < started.tv_nsec))
		return false;
	fill->result->totals = note.totals;
	fill->result->missing_files = note.missing_files;
	fill->result->missing_bytes = note.missing_bytes;
	fill->result->waited = fill->result->surveyed = true;
	return true;
}

static void leave_result(const struct fill *fill, int lease)
{
	struct note note = {
		.request = request_hash(fill->request),
		.totals = fill->result->totals,
		.missing_files = fill->result->missing_files,
		.missing_bytes = fill->result->missing_bytes,
	};

	clock_gettime(CLOCK_REALTIME, &note.finished);
	/* Without the note, those who wait find for themselves that nothing is left to do. */
	cs_lease_write_note(lease, &note, sizeof(note));
}

static int fetch_missing(struct fill *fill, struct cs_slots *slots, bool last_round,
			 uint64_t *changed)
{
	struct fill_result *result = fill->result;
	struct engine_result fetched;
	struct progress progress;
	const struct engine_job job = {
		.source = fill->source,
		.source_name = fill->source_name,
		.index = &fill->update.index,
		.slots = slots,
		.progress = &progress,
		.retries = fill->request->tuning.retries,
		.changes_are_failures = last_round,
	};
	int rc;

	progress_start(&progress, "fetched", result->missing_files, result->missing_bytes,
		       fill->request->progress_interval);
	rc = engine_run(&job, &fetched);
	progress_stop(&progress);

	result->fetched_files += fetched.files;
	result->fetched_bytes += fetched.bytes;
	result->missing_files -= fetched.files;
	result->missing_bytes -= fetched.bytes;
	result->failed_files = fetched.failed;
	*changed = fetched.changed;
	return rc;
}

static void report_rot(const char *path, void *arg)
{
	const struct fill *fill = arg;

	report("the cached copy of '%s/%s' was damaged", fill->prefix, path);
}

/* The second half of a fill. Space is returned first, since the new files may need it. */
static bool reclaim_and_fetch(struct fill *fill, bool last_round, uint64_t *changed)
{
	const struct cs_index *index = &fill->update.index;
	const char *cache = fill->request->cache;
	struct fill_result *result = fill->result;
	struct cs_survey survey = { 0 };
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, &fill->update.dataset, index->next_id, true);

	if (rc == 0 && fill->request->verify && result->fetched_files == 0)
		rc = cs_verify(index, &slots, report_rot, fill);
	if (rc == 0)
		rc = cs_reclaim(index, &slots, &survey);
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
	result->failed_files = 0;

	if (rc == 0 && survey.missing_files > 0 && !fill->request->index_only)
		rc = fetch_missing(fill, &slots, last_round, changed);
	cs_slots_close(&slots);
	return !report_failed(rc, "write to the cache", cache);
}

static bool open_dataset(struct fill *fill)
{
	const struct fill_request *request = fill->request;
	struct cs_update *update = &fill->update;
	const char *known_source;

	if (report_failed(cs_update_open(update, request->cache, fill->prefix), "open the dataset",
			  fill->prefix))
		return false;
	if (update->staged && request->no_list) {
		report("cannot fill '%s' with --no-list: it has no %sindex (run a fill without it)",
		       fill->prefix, update->replacing ? "undamaged " : "");
		return false;
	}
	if (update->replacing)
		report("the index or header of '%s' is damaged; filling it afresh", fill->prefix);
	if (update->staged)
		return true;

	known_source = cs_definition_get(&update->dataset.definition, CS_KEY_SOURCE, NULL);
	if (strcmp(known_source, fill->source_name) == 0)
		return true;
	/* Sizes and times tell the versions of a file apart, but not the files of two sources. */
	if (request->force && !request->no_list)
		return !report_failed(cs_update_start_afresh(update), "write to the cache",
				      request->cache);
	report("'%s' is already filled from '%s' (choose another prefix, or list the new source "
	       "with --force)",
	       fill->prefix, known_source);
	return false;
}

static bool work(struct fill *fill)
{
	const struct fill_request *request = fill->request;

	if (!open_dataset(fill))
		return false;
	/* Files that change between the listing and their fetch get one more listing. */
	for (bool last_round = request->no_list;; last_round = true) {
		uint64_t changed = 0;

		if (!request->no_list &&
		    !list_and_publish(request, fill->source, &fill->update, fill->result))
			return false;
		if (!reclaim_and_fetch(fill, last_round, &changed))
			return false;
		if (changed == 0)
			return fill->result->failed_files == 0;
		report("%s changed during the fill; listing again",
		       text_count(changed, "file").text);
	}
}

static bool work_or_wait(struct fill *fill)
{
	const char *cache = fill->request->cache;
	int lease = cs_lease_take(cache, fill->prefix, false);
	bool contended = lease == -EWOULDBLOCK, done;

	if (contended) {
		if (fill->request->progress_interval > 0)
			report("waiting for another fill of '%s'", fill->prefix);
		lease = cs_lease_take(cache, fill->prefix, true);
	}
	if (report_failed(lease, "write to the cache", cache))
		return false;
	done = contended && adopt_result(fill, lease);
	if (!done) {
		done = work(fill);
		cs_update_close(&fill->update);
		if (done)
			leave_result(fill, lease);
	}
	close(lease);
	return done;
}

bool fill_run(const struct fill_request *request, struct fill_result *out)
{
	struct fill fill = {
		.request = request,
		.result = out,
		.prefix = cs_definition_get(&request->definition, CS_KEY_PREFIX, NULL),
		.source_name = cs_definition_get(&request->definition, CS_KEY_SOURCE, NULL),
	};
	bool done = false;
	int rc;

	*out = (struct fill_result){ 0 };
	clock_gettime(CLOCK_REALTIME, &fill.started);
	if (source_open(&fill.source, &request->definition, &request->tuning) < 0)
		return false;
	rc = cs_cache_prepare(request->cache);
	if (rc == -EEXIST)
		report("cannot use '%s' as a cache: it holds a file called 'cache' that is not "
		       "Larder's (choose another directory)",
		       request->cache);
	else if (rc == -EACCES || rc == -EROFS || rc == -EPERM || rc == -ENOTDIR)
		report("cannot write to the cache '%s': %s (name a directory of your own with "
		       "--cache or LARDER_CACHE)",
		       request->cache, cs_strerror(rc));
	else if (!report_failed(rc, "use the cache", request->cache))
		done = work_or_wait(&fill);
	out->engine = fill.source->engine;
	source_close(fill.source);
	return done;
}
