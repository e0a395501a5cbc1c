/*
 * The fetch engine: turns orders into requests for a source, keeps the right number in flight, and
 * retries what may pass. Whoever gives the orders knows what to do with the bytes.
 */
#ifndef TOOLS_FILL_ENGINE_H
#define TOOLS_FILL_ENGINE_H

#include <stdatomic.h>

#include "tools/fill/progress.h"
#include "tools/fill/tuner.h"
#include "tools/source/source.h"

/* Part or all of one version of a file at the source; or, with a `length` of 0, its description. */
struct order {
	const char *path;
	struct cs_entry file;
	uint64_t offset, length;

	/* For the engine; zero these. */
	uint64_t requested;
	_Atomic uint64_t received, seen;
	atomic_uint refs;
	atomic_int error;
};

/* An error of any of these ends the run. */
struct orders {
	/* Returns 1 with an order, or 0 at the end. Its calls do not overlap. */
	int (*next)(struct orders *orders, struct order **out);
	/*
	 * Takes each byte once, at its position in the order. Less than CS_LARGE_MIN comes whole,
	 * and more in pieces that start at multiples of CS_CHECKSUM_BLOCK. A description comes as
	 * `file`.
	 */
	int (*put)(struct orders *orders, struct order *order, uint64_t at, const char *data,
		   size_t length);
	/* The engine is done with the order. */
	int (*end)(struct orders *orders, struct order *order, bool whole);
};

struct engine_job {
	struct source *source;
	const struct source_tuning *tuning;
	struct tuner *tuner;
	struct orders *orders;
	struct progress *progress; /* or NULL */
	bool describes;
	bool changes_are_failures; /* else they are only counted, for another listing to mend */
	bool all_or_nothing;	   /* the first failure that is not a change ends the run */
	bool unproven; /* if nothing at all can be fetched, it is the source that is wrong */
};

struct engine_result {
	uint64_t failed; /* each has been reported by name */
	uint64_t changed;
	bool gave_up; /* and has said why */
};

/* Returns the first error of the orders' own. */
int engine_run(const struct engine_job *job, struct engine_result *out);

#endif
