/* Opens and closes an ingest for a fill, and keeps the fill's counts in step with it. */
#include "tools/fill/fetch_pass.h"

#include <sys/param.h>

#include "tools/util/report.h"
#include "tools/util/text.h"

/* Estimates the fraction of the missing files that a pass will fetch, to show its progress. */
static double expected_fraction(const struct fill_request *request, struct cs_space *space,
				uint64_t cost)
{
	const uint64_t missing_cost = space->inventory.missing_cost;

	/* A fill that follows a job recycles its space, so the quota does not bound it. */
	if (!request->follow) {
		const int64_t left = cs_quota_left(&space->quota);

		cost = MIN(cost, (uint64_t)MAX(left, 0));
	}
	return cost < missing_cost ? (double)cost / (double)missing_cost : 1;
}

int fetch_pass_begin(struct fetch_pass *pass, const struct fill_request *request,
		     struct cs_space *space, uint64_t cost, double commit_seconds)
{
	const double fraction = expected_fraction(request, space, cost);
	const uint64_t files = (uint64_t)(fraction * (double)space->inventory.missing_files);
	const uint64_t bytes = (uint64_t)(fraction * (double)space->inventory.missing_bytes);
	const int rc = ingest_open(&pass->ingest, space->index, &space->slots, &space->quota,
				   commit_seconds, INGEST_SHARE_BY_INDEX);

	if (rc < 0)
		return rc;
	pass->space = space;
	progress_start(&pass->progress, "fetched", files, bytes, request->progress_interval);
	return 0;
}

int fetch_pass_end(struct fetch_pass *pass, int rc, struct fetch_result *out)
{
	struct ingest_totals stored;
	const int close_rc = ingest_close(pass->ingest, &stored);

	progress_stop(&pass->progress);
	if (stored.discarded > 0)
		report("the cached part of %s was damaged or outdated",
		       text_count(stored.discarded, "file").text);
	out->files += stored.files;
	out->bytes += stored.new_bytes;
	out->part_bytes += stored.part_bytes;
	out->discarded_files += stored.discarded;
	cs_space_note_stored(pass->space, stored.files, stored.bytes);
	return rc < 0 ? rc : close_rc;
}

void fetch_result_add(struct fetch_result *out, const struct engine_result *result)
{
	out->failed_files += result->failed;
	out->changed_files += result->changed;
	if (result->gave_up)
		out->gave_up = true;
}

uint64_t fetch_result_problems(const struct fetch_result *result)
{
	return result->failed_files + result->changed_files;
}
