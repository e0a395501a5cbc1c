/*
 * Verifies a dataset in up to three steps:
 *
 * 1. Check its records with cachestore/fsck/, and its cached bytes with tools/checksum/checksums.h.
 *    In a repair, this step also discards whatever is damaged.
 * 2. Compare it with the source, by a fill that only lists.
 * 3. Fetch what was discarded or has changed, by another fill.
 */
#include "tools/verify/verify.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/fsck/fsck.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/retired.h"
#include "tools/checksum/checksums.h"
#include "tools/dataset/locate.h"
#include "tools/fill/fill.h"
#include "tools/ingest/budget.h"
#include "tools/source/link.h"
#include "tools/util/macros.h"
#include "tools/util/report.h"

/* The check of one dataset, or of the cache's own file. */
struct check {
	const struct verify_request *request;
	struct verify_result *result;
	struct cs_fsck fsck;
	struct cs_differences differences;

	const char *name, *prefix;
	struct cs_dataset dataset;
	struct cs_id_set lost; /* the files that a repair must fetch again */
	uint64_t lost_cost;    /* the space that they need */
};

uint64_t verify_count_damage(const struct verify_result *result)
{
	return result->counts[FINDING_DAMAGED_RECORD] + result->counts[FINDING_DAMAGED_FILE];
}

uint64_t verify_count_changes(const struct verify_result *result)
{
	return result->counts[FINDING_ADDED] + result->counts[FINDING_CHANGED] +
	       result->counts[FINDING_REMOVED];
}

static bool has_findings(const struct verify_result *result)
{
	return verify_count_damage(result) > 0 || verify_count_changes(result) > 0;
}

bool verify_passed(const struct verify_result *result)
{
	if (result->failed)
		return false;
	return result->repaired || !has_findings(result);
}

static void add_finding(struct check *check, enum finding kind, const char *path, const char *why)
{
	check->result->counts[kind]++;
	check->request->found(kind, path, why, check->request->arg);
}

static void found_damaged_record(struct cs_fsck *fsck, const char *path)
{
	struct check *check = CONTAINER_OF(fsck, struct check, fsck);

	add_finding(check, FINDING_DAMAGED_RECORD, path, "one of the cache's own files");
}

static void found_damaged_file(const char *path, const char *why, void *check)
{
	add_finding(check, FINDING_DAMAGED_FILE, path, why);
}

static void found_change(struct cs_differences *differences, const char *path,
			 enum cs_change change)
{
	static const enum finding kinds[] = {
		[CS_CHANGE_ADDED] = FINDING_ADDED,
		[CS_CHANGE_CHANGED] = FINDING_CHANGED,
		[CS_CHANGE_REMOVED] = FINDING_REMOVED,
	};
	struct check *check = CONTAINER_OF(differences, struct check, differences);

	add_finding(check, kinds[change], path, NULL);
}

static void check_init(struct check *check, const struct verify_request *request,
		       struct verify_result *result)
{
	*result = (struct verify_result){ 0 };
	*check = (struct check){
		.request = request,
		.result = result,
		.fsck = { .repairs = request->repair, .found = found_damaged_record },
		.differences = { .found = found_change },
	};
}

static int check_bytes(struct check *check, const struct cs_index *index)
{
	const struct verify_request *request = check->request;
	struct cs_slots slots = { 0 };
	struct progress progress;
	struct checksums checksums = {
		.index = index,
		.slots = &slots,
		.fsck = &check->fsck,
		.may_use_uring = request->tuning.io != SOURCE_IO_THREADS,
		.progress = &progress,
		.found = found_damaged_file,
		.arg = check,
		.lost = &check->lost,
	};
	int rc;

	progress_start(&progress, "checked", 0, 0, request->progress_interval);
	rc = cs_id_set_init(&check->lost, index->next_id);
	if (rc == 0)
		rc = cs_slots_open(&slots, &check->dataset, index->next_id, request->repair);
	if (rc == 0)
		rc = checksums_check(&checksums);
	progress_stop(&progress);

	check->result->files = progress.files;
	check->result->bytes = progress.bytes;
	check->lost_cost = checksums.lost_cost;
	cs_slots_close(&slots);
	return rc;
}

/* Returns whether any file's size was taken from a manifest, rather than from the source. */
static bool has_declared_sizes(const struct cs_dataset *dataset, const struct cs_index *index)
{
	struct cs_scan scan;

	if (!cs_definition_get(&dataset->definition, SOURCE_KEY_MANIFEST, NULL))
		return false;
	for (int rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		if (scan.entry.flags & CS_ENTRY_DECLARED)
			return true;
	}
	return false;
}

/* Damage is not an error. If the index itself is damaged, the bytes cannot be checked. */
static int check_records_and_bytes(struct check *check)
{
	struct cs_index index = { 0 };
	int pin;
	int rc = cs_fsck_metadata(&check->fsck, &check->dataset, &index, &pin);

	if (rc > 0) {
		check->result->by_manifest = has_declared_sizes(&check->dataset, &index);
		rc = check_bytes(check, &index);
		close(pin);
	}
	cs_index_close(&index);
	return rc;
}

static bool find_damage(struct check *check)
{
	int rc = cs_fsck_dataset(&check->fsck, &check->dataset, check->request->cache, check->name);

	if (rc == -EBADMSG) {
		report("cannot tell how '%s' was filled (give 'larder fill' its source and prefix again)",
		       check->prefix);
		return false;
	}
	if (rc == 0)
		rc = check_records_and_bytes(check);
	return !report_failed(rc, "verify", check->prefix);
}

/* Only a repair takes the write lock, so that a plain check never holds up a fill. */
static bool check_cached_copy(struct check *check)
{
	const struct cs_cache *cache = check->request->cache;
	int write_lock;
	bool ok;

	if (!check->request->repair)
		return find_damage(check);
	if (!fill_may_write(cache->dir, check->name, check->prefix))
		return false;
	write_lock = locate_write_lock(cache, check->name, check->prefix);
	if (write_lock < 0)
		return false;
	ok = find_damage(check);
	close(write_lock);
	return ok;
}

/* If the source was given through a symbolic link, a new listing goes where that leads today. */
static bool follow_source_link(struct cs_definition *definition)
{
	const char *last_listed = cs_definition_get(definition, CS_KEY_SOURCE, NULL);
	char source[PATH_MAX];
	int rc;

	if (!link_follow(source, definition))
		return false;
	if (strcmp(source, last_listed) == 0)
		return true;
	rc = cs_definition_replace(definition, CS_KEY_SOURCE, source);
	return !report_failed(rc, "follow the link to", source);
}

/* The caller sets only the fields of `fill` that are special to it, and this sets the others. */
static bool run_fill(const struct check *check, struct fill_request *fill, struct fill_result *out)
{
	fill->cache = check->request->cache;
	fill->definition = check->dataset.definition;
	fill->tuning = check->request->tuning;
	fill->progress_interval = check->request->progress_interval;
	fill->cache_size = -1; /* the stored limit stays as it is */
	fill->measures_again = true;
	if (!fill->no_list && !follow_source_link(&fill->definition))
		return false;
	return fill_run(fill, out);
}

static bool compare_with_source(struct check *check)
{
	struct fill_request fill = { .index_only = true, .differences = &check->differences };
	struct fill_result unused = { 0 };

	/* This is no failure: the damage has been counted, and a repair lists the source anyway. */
	if (check->fsck.needs_rebuild) {
		report("cannot compare '%s' with its source: the damaged dataset must be rebuilt first",
		       check->prefix);
		return true;
	}
	check->result->compared = run_fill(check, &fill, &unused);
	return check->result->compared;
}

static bool repair(struct check *check)
{
	const bool must_list = check->fsck.needs_rebuild || verify_count_changes(check->result) > 0;
	struct fill_request fill = {
		.no_list = !must_list,
		.only = must_list ? NULL : &check->lost,
		.only_cost = check->lost_cost,
	};
	struct fill_result filled = { 0 };

	if (check->fsck.needs_rebuild && cs_pin_any(&check->dataset)) {
		report("cannot rebuild '%s' while a job has it pinned (repair it when the job has ended)",
		       check->prefix);
		return false;
	}
	if (!run_fill(check, &fill, &filled)) {
		report("cannot fetch the damaged or changed files of '%s' again (run 'larder fill' with that prefix to get them)",
		       check->prefix);
		return false;
	}
	if (!must_list && filled.limit) {
		report("'%s' has no damage left, but --%s leaves no space to fetch all the discarded files again",
		       check->prefix, budget_limit_name(filled.limit));
		return false;
	}
	check->result->repaired = true;
	return true;
}

static bool run_steps(struct check *check)
{
	if (!check_cached_copy(check))
		return false;
	if (check->request->compare && !compare_with_source(check))
		return false;
	if (check->request->repair && has_findings(check->result))
		return repair(check);
	return true;
}

void verify_dataset(const struct verify_request *request, const char *name, const char *prefix,
		    struct verify_result *out)
{
	struct check check;

	check_init(&check, request, out);
	check.name = name;
	check.prefix = prefix;
	out->failed = !run_steps(&check);
	cs_id_set_release(&check.lost);
}

void verify_cache_file(const struct verify_request *request, struct verify_result *out)
{
	const char *dir = request->cache->dir;
	struct check check;
	int rc;

	check_init(&check, request, out);
	rc = cs_fsck_cache(&check.fsck, dir);
	if (rc == -EPROTO)
		report("cannot read '%s/cache': %s; or it is damaged, and can be deleted", dir,
		       cs_strerror(rc));
	else
		report_failed(rc, "verify", dir);
	out->failed = rc != 0;
	if (out->failed || verify_count_damage(out) == 0)
		return;

	out->repaired = request->repair;
	report("the cache has lost its --cache-size, if it had one (%sgive it to a fill again)",
	       request->repair ? "" : "run 'larder verify --repair', and ");
}
