/*
 * The fetch engine: turns orders into requests for a source, keeps the right number in flight, and
 * retries what may pass. Whoever gives the orders knows what to do with the bytes.
 */
#ifndef TOOLS_TRANSFER_ENGINE_H
#define TOOLS_TRANSFER_ENGINE_H

#include <stdatomic.h>

#include "tools/source/common/source.h"
#include "tools/transfer/peers.h"
#include "tools/transfer/tuner.h"
#include "tools/util/progress.h"

/* Part or all of one version of a file at the source; or, with a `length` of 0, its description. */
struct transfer {
	const char *path;
	struct cs_entry file;
	uint64_t offset, length;
	char *why; /* if not NULL, SOURCE_WHY_MAX bytes that take the cause of a failure, unreported
		    */
	struct named_file named; /* if it has a path, its owner in a pool is asked first */

	/* For the engine; zero these. */
	uint64_t requested;
	_Atomic uint64_t received, seen;
	_Atomic double deadline;
	atomic_uint refs;
	atomic_bool taken_over; /* by one request, so its other ranges are not wanted */
	atomic_int error;	/* `put` may set it, to end just this transfer */
};

#define TRANSFERS_LATER 2
#define TRANSFERS_ENOUGH 3 /* the end, and no transfer is to be tried again or gone on with */

/* An error of any of these ends the run. */
struct transfer_queue {
	/* Returns 1 with an transfer, 0 at the end, or one of the above. Its calls do not overlap.
	 */
	int (*next)(struct transfer_queue *orders, struct transfer **out);
	/*
	 * Takes each byte once, at its position in the transfer. Less than CS_LARGE_MIN comes
	 * whole, and more in pieces that start at multiples of CS_CHECKSUM_BLOCK. A description
	 * comes as `file`.
	 */
	int (*put)(struct transfer_queue *orders, struct transfer *transfer, uint64_t at,
		   const char *data, size_t length);
	/* The engine is done with the transfer. */
	int (*end)(struct transfer_queue *orders, struct transfer *transfer, bool whole);
};

struct engine_job {
	struct source *source;
	const struct source_tuning *tuning;
	struct tuner *tuner;
	struct transfer_queue *orders;
	struct progress *progress; /* or NULL */
	struct peers *peers;	   /* or NULL */
	double poll_seconds;	   /* after TRANSFERS_LATER; with 0, it waits for engine_wake() */
	/*
	 * If not 0, an transfer fails once nothing has come for so long, and the source is never
	 * given up.
	 */
	double patience;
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

/* The same in steps, for orders that come from another thread. `job` must outlive it. */
struct engine;
int engine_open(struct engine **out, const struct engine_job *job);
int engine_serve(struct engine *engine, struct engine_result *out);
/* Says that `next` has more. Any thread may call it, but not from within the orders' functions. */
void engine_wake(struct engine *engine);
void engine_close(struct engine *engine);

#endif
