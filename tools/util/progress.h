/* Shows on stderr how a fill is going: a bar on a terminal, and a line now and then in a log. */
#ifndef TOOLS_UTIL_PROGRESS_H
#define TOOLS_UTIL_PROGRESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
	_Atomic uint64_t files, bytes; /* any thread adds to these */

	const char *verb;
	uint64_t total_files, total_bytes;
	double started, interval;
	bool terminal, running;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
};

/*
 * `verb` is "listed", say. Totals are 0 if unknown. `interval` is the seconds between lines in a
 * log; with 0, nothing is shown anywhere.
 */
void progress_start(struct progress *progress, const char *verb, uint64_t total_files,
		    uint64_t total_bytes, double interval);
void progress_stop(struct progress *progress);

#endif
