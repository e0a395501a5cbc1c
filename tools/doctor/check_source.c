/* Checks that a dataset's source answers, by asking it for the first byte of one listed file. */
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

#define SILENCE_SECONDS 5
#define PATIENCE_SECONDS 20
#define NAMES_MAX 1000000

enum outcome {
	OUTCOME_ANSWERS,
	OUTCOME_FAILS,
	OUTCOME_CHANGED
};

struct question {
	struct transfer_queue orders;
	const struct cs_definition *definition;
	struct transfer order;
	bool asked;
	char path[PATH_MAX];
};

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct question *question = (struct question *)orders;

	*out = &question->order;
	return question->asked ? 0 : (question->asked = true);
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	(void)orders, (void)order, (void)at, (void)data, (void)length;
	return 0;
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	(void)orders, (void)order, (void)whole;
	return 0;
}

/* This is a process of its own, which ends at once. So it releases nothing. */
static int ask(const void *arg)
{
	const struct source_tuning tuning = {
		.jobs = 1, .retries = 1, .timeout = SILENCE_SECONDS, .io = SOURCE_IO_THREADS
	};
	struct question *question = (struct question *)arg;
	char tree[PATH_MAX], name[PATH_MAX], why[SOURCE_WHY_MAX] = "";
	struct tuner tuner;
	struct engine_job job = { NULL, &tuning, &tuner, &question->orders };
	struct engine_result result = { 0 };

	address_split(cs_definition_get(question->definition, CS_KEY_SOURCE, NULL), tree, name);
	if (source_open(&job.source, tree, question->definition, &tuning) < 0)
		return OUTCOME_FAILS;
	if (question->order.length == 0)
		return OUTCOME_ANSWERS;
	tuner_init(&tuner, 1, 0, true);
	question->order.why = why;
	if (engine_run(&job, &result) == 0 && !result.gave_up && question->order.error == 0)
		return OUTCOME_ANSWERS;
	if (*why && !result.gave_up)
		report("%s", why);
	return question->order.error == SOURCE_CHANGED ? OUTCOME_CHANGED : OUTCOME_FAILS;
}

static bool is_cached(struct cs_slots *slots, uint64_t id)
{
	struct cs_slot slot;

	return cs_slots_map(slots, id) == 0 && cs_slots_get(slots, id, &slot) == 0 &&
	       slot.pack != CS_PACK_NONE;
}

/* Stops at a file that has bytes; with `slots` at a cached one; and with `only` at one of those. */
static int find_file(struct cs_scan *scan, const struct cs_index *index, struct cs_slots *slots,
		     const struct cs_id_set *only)
{
	int rc = cs_scan_all(scan, index);

	for (int seen = 0; rc > 0; rc = cs_scan_next(scan)) {
		if (cs_entry_has_bytes(&scan->entry) &&
		    (!only || cs_id_set_has(only, scan->entry.id)) &&
		    (!slots || is_cached(slots, scan->entry.id)))
			break;
		if (slots && ++seen == NAMES_MAX)
			return 0;
	}
	return rc;
}

/*
 * Prefers a cached file, since the source may withhold others by right. Leaves the order empty if
 * the dataset has no bytes.
 */
static void choose_file(struct question *question, const struct cs_dataset *dataset,
			const struct cs_index *index, const struct cs_id_set *only)
{
	struct cs_slots slots = { 0 };
	struct cs_shard shard;
	struct cs_scan scan;
	int rc = 0;

	if (cs_slots_open(&slots, dataset, index->next_id, false) == 0)
		rc = find_file(&scan, index, &slots, only);
	cs_slots_close(&slots);
	if (rc <= 0 && find_file(&scan, index, NULL, only) <= 0)
		return;
	shard.file = scan.entry;
	rc = scan.entry.shard ? cs_shard_find(index, scan.entry.shard, &shard, question->path)
			      : cs_scan_path(&scan, question->path);
	if (rc == 0)
		question->order = (struct transfer){ question->path, shard.file, 0, 1 };
}

/* The source is right to refuse a member of the group any file that is not shared. */
static void choose_file_for_user(struct question *question, const struct cs_dataset *dataset,
				 const struct cs_index *index)
{
	struct cs_id_set shared = { 0 };
	const bool is_member = cs_shared_group(&dataset->definition) != CS_NO_GROUP &&
			       cs_grants_apply_to(index, geteuid());

	if (!is_member || cs_permissions_find(&shared, dataset, index) == 0)
		choose_file(question, dataset, index, is_member ? &shared : NULL);
	cs_id_set_release(&shared);
}

void doctor_check_source(struct doctor *doctor, const struct cs_dataset *dataset,
			 const struct cs_index *index)
{
	const char *source = cs_definition_get(&dataset->definition, CS_KEY_SOURCE, NULL);
	struct question question = { { next, put, end }, &dataset->definition };
	char output[DOCTOR_TEXT_MAX];
	int rc;

	choose_file_for_user(&question, dataset, index);
	rc = doctor_try(ask, &question, PATIENCE_SECONDS, output);
	*strchrnul(output, '\n') = '\0';
	doctor->topic = "source";
	if (rc == OUTCOME_ANSWERS)
		doctor_ok(doctor,
			  question.order.length ? "'%s' answers, and lets this user read"
						: "'%s' opens, and has no bytes to ask for",
			  source);
	else if (rc == OUTCOME_CHANGED)
		doctor_say(
			doctor, VERDICT_WARN,
			"check that the source is the right one, and mounted; then run the fill again",
			"'%s' answers, but no longer has the listed version of '%s'", source,
			question.path);
	else
		doctor_say(doctor, VERDICT_FAIL, source_kind_of(source)->remedy,
			   "'%s' cannot be read, so refills and misses fail: %s", source,
			   rc == -ETIMEDOUT ? "it does not answer" : output);
}
