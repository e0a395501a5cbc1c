/* Counts and reports the engine's failures, and decides when the source as a whole is down. */
#include <stdio.h>

#include "tools/transfer/engine_internal.h"
#include "tools/util/report.h"

/* When this many files in a row have used up their retries, it is the source that is down. */
#define FAILURES_IN_A_ROW_MAX 1000

void engine_note_error(struct engine *engine, int rc)
{
	int none = 0;

	if (rc < 0)
		atomic_compare_exchange_strong(&engine->error, &none, rc);
}

bool engine_is_stopping(const struct engine *engine)
{
	return engine->error || engine->gave_up || engine->had_enough;
}

void engine_give_up(struct engine *engine, const char *when, const char *why)
{
	bool was_reported;

	if (engine->settings->stall_timeout > 0)
		return;
	was_reported = atomic_exchange(&engine->gave_up, true);
	if (!was_reported)
		report("giving up on '%s'%s: %s", engine->settings->source->name, when, why);
}

static const char *failure_reason(const struct fetch *fetch, int rc)
{
	if (*fetch->why)
		return fetch->why;
	if (rc != SOURCE_CHANGED)
		return cs_strerror(rc);
	if (fetch->entry.flags & CS_ENTRY_DECLARED)
		return "it is not there, or is not as the manifest says";
	return "it changed or was deleted after it was listed (run the fill again)";
}

/* A permanent error, such as a refusal, concerns one file and shows that the source is up. */
static bool may_be_outage(const struct engine *engine, int rc)
{
	if (source_error_is_transient(rc))
		return true;
	return engine->settings->gives_up_early && !engine->has_succeeded;
}

void engine_note_failed_transfer(struct engine *engine, const struct engine_request *request,
				 int rc)
{
	const struct engine_settings *settings = engine->settings;
	const char *reason = failure_reason(&request->fetch, rc);

	if (request->transfer->why) {
		snprintf(request->transfer->why, SOURCE_WHY_MAX, "%s", reason);
	} else if (rc == SOURCE_CHANGED && !settings->changes_are_failures) {
		engine->changed++;
	} else {
		engine->failed++;
		report("cannot %s '%s/%s': %s", settings->describes ? "find" : "fetch",
		       settings->source->name, request->fetch.path, reason);
	}
	if (settings->all_or_nothing && rc != SOURCE_CHANGED)
		engine->gave_up = true;

	if (!may_be_outage(engine, rc))
		engine->failures_in_a_row = 0;
	else if (++engine->failures_in_a_row >= FAILURES_IN_A_ROW_MAX)
		engine_give_up(engine, " after 1000 failures in a row", reason);
}

/*
 * One bad file must not end the run. So the failures have to be more than two files could have by
 * themselves, and to last longer than one file's attempts could take.
 */
void engine_note_failed_attempt(struct engine *engine, const struct engine_request *request,
				double now)
{
	const struct source_tuning *tuning = engine->settings->tuning;
	const unsigned attempts_per_file = tuning->retries + 1;

	engine->failed_attempts++;
	if (engine->failed_attempts > 2 * attempts_per_file &&
	    now > engine->last_success + attempts_per_file * tuning->timeout)
		engine_give_up(engine, ", since every request fails",
			       failure_reason(&request->fetch, -EIO));
}
