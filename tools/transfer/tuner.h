/*
 * Finds how many requests to keep in flight. It doubles the number while that pays, and from then
 * on tries a little more and a little less in turn. Throttling and errors cut it at once, and it
 * then closes in on the server's limit by halves.
 *
 * Threads: calls must not overlap.
 */
#ifndef TOOLS_TRANSFER_TUNER_H
#define TOOLS_TRANSFER_TUNER_H

#include <stdbool.h>
#include <stdint.h>

enum tuner_event {
	TUNER_CHUNK, /* part of a long reply */
	TUNER_DONE,
	TUNER_FAILED,
	TUNER_THROTTLED
};

struct tuner {
	unsigned jobs;
	unsigned round; /* changes with `jobs` */
	unsigned best;	/* the number that stands, while another is on trial */
	unsigned most;
	bool fixed;
	bool informed; /* `best` rests on a measurement */

	double best_rate;
	bool climbing; /* by long steps and short windows, to a higher rate */
	bool upward;
	unsigned rest;	  /* windows to go before the next trial */
	unsigned vain;	  /* trials since the last that stood */
	unsigned former;  /* `best` before it backed off, until the next trial; or 0 */
	unsigned ceiling; /* a number above `best` whose trial met with trouble, or 0 */

	/* The current window. */
	bool settled;
	double started, work;
	unsigned events, trouble;
};

/* The number never passes `most`, unless that is 0. */
void tuner_init(struct tuner *tuner, unsigned jobs, unsigned most, bool fixed);
/* Forgets the rates, which another kind of request would not match. */
void tuner_restart(struct tuner *tuner);
/* Notes what became of a request that was made in `round`. */
void tuner_note(struct tuner *tuner, double now, unsigned round, enum tuner_event event,
		uint64_t bytes);

/* What worked for the source last time, or 0. The user's run-time files in the cache hold it. */
unsigned tuner_recall(const char *cache, uint64_t source);
void tuner_remember(const char *cache, uint64_t source, unsigned jobs);

#endif
