/*
 * Reports and the scrub only name suspects. Each suspect is then read anew, under the write lock,
 * and is dropped only if that read finds its bytes wrong.
 */
#include "tools/fill/repair.h"

#include "cachestore/runtime/damage_reports.h"
#include "cachestore/write/retired.h"
#include "tools/checksum/checksums.h"
#include "tools/checksum/scrub.h"
#include "tools/util/report.h"

struct repair {
	const struct fill_request *request;
	struct cs_space *space;
	struct cs_id_set suspects;
	bool checks_all;
};

static bool may_use_uring(const struct fill_request *request)
{
	return request->tuning.io != SOURCE_IO_THREADS;
}

static void report_damaged(const char *path, const char *why, void *arg)
{
	const struct repair *repair = arg;

	report("the cached copy of '%s/%s' was damaged: %s", fill_request_prefix(repair->request),
	       path, why);
}

/* A suspect is checked only once, although several indexes may list it. */
static enum checksums_choice choose_suspect(const struct cs_scan *scan, void *arg)
{
	struct repair *repair = arg;
	bool is_suspect;

	if (!cs_entry_has_bytes(&scan->entry))
		return CHECKSUMS_SKIP;
	is_suspect = cs_id_set_assign(&repair->suspects, scan->entry.id, false);
	return is_suspect || repair->checks_all ? CHECKSUMS_CHECK : CHECKSUMS_SKIP;
}

static int check_index(struct repair *repair, const struct cs_index *index)
{
	struct progress progress;
	struct checksums checksums = {
		.index = index,
		.slots = &repair->space->slots,
		.may_use_uring = may_use_uring(repair->request),
		.progress = &progress,
		.choose = choose_suspect,
		.judges_only_bytes = !repair->checks_all,
		.found = report_damaged,
		.arg = repair,
	};
	int rc;

	progress_start(&progress, "checked", 0, 0, repair->request->progress_interval);
	rc = checksums_check(&checksums);
	progress_stop(&progress);
	return rc;
}

/* A file that only a pinned index lists may be lost for good, but that beats a wrong byte. */
static int check_pinned_index(struct cs_index *index, void *repair)
{
	const int rc = check_index(repair, index);

	cs_index_close(index);
	return rc;
}

static int check_suspects(struct repair *repair)
{
	const int rc = check_index(repair, repair->space->index);

	if (rc < 0)
		return rc;
	repair->checks_all = false;
	return cs_retired_sweep(repair->space->dataset, check_pinned_index, repair);
}

static bool find_suspects(struct repair *repair, enum repair_scope scope)
{
	const struct cs_space *space = repair->space;
	bool has_found = false;

	if (scope == REPAIR_SCRUBBED)
		has_found = scrub_run(&repair->suspects, space->dataset, space->index,
				      may_use_uring(repair->request));
	return cs_damage_reports_take(&repair->suspects, space->dataset) || has_found;
}

int repair_space(const struct fill_request *request, enum repair_scope scope,
		 struct cs_space *space)
{
	struct repair repair = {
		.request = request,
		.space = space,
		.checks_all = scope == REPAIR_ALL,
	};
	int rc = cs_id_set_init(&repair.suspects, space->index->next_id);

	if (rc < 0)
		return rc;
	if (find_suspects(&repair, scope) || repair.checks_all) {
		rc = check_suspects(&repair);
		if (rc == 0)
			rc = 1;
	}
	cs_id_set_release(&repair.suspects);
	return rc;
}
