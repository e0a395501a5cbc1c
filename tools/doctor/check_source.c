/*
 * Checks that a dataset's source responds, by fetching the first byte of one listed file. The fetch
 * goes through the transfer engine, as a miss does, and runs in a child process, since it may hang.
 */
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/read/shard.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/read/index_query.h"
#include "cachestore/write/permissions.h"
#include "tools/doctor/doctor.h"
#include "tools/source/address.h"
#include "tools/transfer/engine.h"
#include "tools/util/report.h"

#define SILENCE_SECONDS 5   /* for one connection */
#define DEADLINE_SECONDS 20 /* for the whole probe */
/* The search for a cached file gives up after so many names. */
#define SEARCHED_NAMES_MAX 1000000

/* The exit status of the child process. */
enum outcome {
	OUTCOME_OK,
	OUTCOME_FAILED,
	OUTCOME_CHANGED
};

/* A queue of one transfer, whose bytes are thrown away. */
struct probe {
	struct transfer_queue queue;
	const struct cs_definition *definition;
	struct transfer transfer; /* its length is 0 if there is no file to fetch */
	bool is_started;
	char path[PATH_MAX];
};

static int next_transfer(struct transfer_queue *queue, struct transfer **out)
{
	struct probe *probe = (struct probe *)queue;

	if (probe->is_started)
		return 0;
	probe->is_started = true;
	*out = &probe->transfer;
	return 1;
}

static int ignore_data(struct transfer_queue *queue, struct transfer *transfer, uint64_t at,
		       const char *data, size_t length)
{
	(void)queue, (void)transfer, (void)at, (void)data, (void)length;
	return 0;
}

static int ignore_end(struct transfer_queue *queue, struct transfer *transfer, bool whole)
{
	(void)queue, (void)transfer, (void)whole;
	return 0;
}

/* Returns an enum outcome. The child process exits right afterwards, so nothing is released. */
static int run_probe(const void *arg)
{
	const struct source_tuning tuning = {
		.jobs = 1, .retries = 1, .timeout = SILENCE_SECONDS, .io = SOURCE_IO_THREADS
	};
	struct probe *probe = (struct probe *)arg;
	char tree[PATH_MAX], name[PATH_MAX], why[SOURCE_WHY_MAX] = "";
	struct tuner tuner;
	struct engine_settings settings = { .tuning = &tuning,
					    .tuner = &tuner,
					    .transfers = &probe->queue };
	struct engine_result result = { 0 };
	int rc;

	address_split(cs_definition_get(probe->definition, CS_KEY_SOURCE, NULL), tree, name);
	if (source_open(&settings.source, tree, probe->definition, &tuning) < 0)
		return OUTCOME_FAILED;
	if (probe->transfer.length == 0)
		return OUTCOME_OK;

	tuner_init(&tuner, 1, 0, true);
	probe->transfer.why = why;
	rc = engine_run(&settings, &result);
	if (rc == 0 && !result.gave_up && probe->transfer.error == 0)
		return OUTCOME_OK;
	/* An engine that gave up has already said why. */
	if (*why && !result.gave_up)
		report("%s", why);
	return probe->transfer.error == SOURCE_CHANGED ? OUTCOME_CHANGED : OUTCOME_FAILED;
}

static bool is_cached(struct cs_slots *slots, uint64_t id)
{
	struct cs_slot slot;

	if (cs_slots_map(slots, id) != 0 || cs_slots_get(slots, id, &slot) != 0)
		return false;
	return slot.pack != CS_PACK_NONE;
}

/* Returns whether a file has bytes, and is among the `allowed` ones unless that is NULL. */
static bool is_candidate(const struct cs_entry *entry, const struct cs_id_set *allowed)
{
	return cs_entry_has_bytes(entry) && (!allowed || cs_id_set_has(allowed, entry->id));
}

/* Returns whether the scan has stopped at a candidate. */
static bool find_any_file(struct cs_scan *scan, const struct cs_index *index,
			  const struct cs_id_set *allowed)
{
	int rc = cs_scan_all(scan, index);

	while (rc > 0 && !is_candidate(&scan->entry, allowed))
		rc = cs_scan_next(scan);
	return rc > 0;
}

/* Returns whether the scan has stopped at a candidate that is cached. */
static bool find_cached_file(struct cs_scan *scan, const struct cs_dataset *dataset,
			     const struct cs_index *index, const struct cs_id_set *allowed)
{
	struct cs_slots slots = { 0 };
	bool found = false;
	int rc = 0;

	if (cs_slots_open(&slots, dataset, index->next_id, false) == 0)
		rc = cs_scan_all(scan, index);
	for (int searched = 0; rc > 0 && searched < SEARCHED_NAMES_MAX; searched++) {
		found = is_candidate(&scan->entry, allowed) && is_cached(&slots, scan->entry.id);
		if (found)
			break;
		rc = cs_scan_next(scan);
	}
	cs_slots_close(&slots);
	return found;
}

/*
 * Sets the probe's transfer, unless the dataset has no bytes. A cached file is the best choice,
 * since the source has let it be read before, and may be right to refuse any other.
 */
static void choose_file(struct probe *probe, const struct cs_dataset *dataset,
			const struct cs_index *index, const struct cs_id_set *allowed)
{
	struct cs_shard shard;
	struct cs_scan scan;
	const struct cs_entry *file = &scan.entry;

	if (!find_cached_file(&scan, dataset, index, allowed) &&
	    !find_any_file(&scan, index, allowed))
		return;
	if (scan.entry.shard) {
		/* The source has only the shard that holds this member. */
		if (cs_shard_find(index, scan.entry.shard, &shard, probe->path) != 0)
			return;
		file = &shard.file;
	} else if (cs_scan_path(&scan, probe->path) != 0) {
		return;
	}
	probe->transfer = (struct transfer){ .path = probe->path, .file = *file, .length = 1 };
}

/*
 * A user who reads the dataset through --share is held to the shared files, since the source is
 * right to refuse that user the others.
 */
static void choose_file_for_user(struct probe *probe, const struct cs_dataset *dataset,
				 const struct cs_index *index)
{
	const bool reads_by_share = cs_shared_group(&dataset->definition) != CS_NO_GROUP &&
				    cs_grants_apply_to(index, geteuid());
	struct cs_id_set shared = { 0 };

	if (!reads_by_share)
		choose_file(probe, dataset, index, NULL);
	else if (cs_permissions_find(&shared, dataset, index) == 0)
		choose_file(probe, dataset, index, &shared);
	cs_id_set_release(&shared);
}

void doctor_check_source(struct doctor *doctor, const struct cs_dataset *dataset,
			 const struct cs_index *index)
{
	const char *source = cs_definition_get(&dataset->definition, CS_KEY_SOURCE, NULL);
	struct probe probe = {
		.queue = { .next = next_transfer, .put = ignore_data, .end = ignore_end },
		.definition = &dataset->definition,
	};
	char output[DOCTOR_TEXT_MAX];
	int rc;

	choose_file_for_user(&probe, dataset, index);
	rc = doctor_try(run_probe, &probe, DEADLINE_SECONDS, output);
	*strchrnul(output, '\n') = '\0'; /* only the first line is shown */

	doctor->topic = "source";
	if (rc == OUTCOME_OK && probe.transfer.length > 0)
		doctor_ok(doctor, "'%s' responds, and lets this user read", source);
	else if (rc == OUTCOME_OK)
		doctor_ok(doctor, "'%s' opens, but there is no file to test a read with", source);
	else if (rc == OUTCOME_CHANGED)
		doctor_say(
			doctor, VERDICT_WARN,
			"check that the source is the right one, and mounted; then run the fill again",
			"'%s' responds, but no longer has the listed version of '%s'", source,
			probe.path);
	else
		doctor_say(doctor, VERDICT_FAIL, source_kind_of(source)->remedy,
			   "'%s' cannot be read, so refills and misses fail: %s", source,
			   rc == -ETIMEDOUT ? "it does not respond" : output);
}
