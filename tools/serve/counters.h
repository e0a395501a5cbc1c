/*
 * Counts what a server has done, for its metrics.
 *
 * Threads: the counters are atomic, so any thread may add to them or print them without a lock.
 */
#ifndef TOOLS_SERVE_COUNTERS_H
#define TOOLS_SERVE_COUNTERS_H

#include <stdio.h>

#include "tools/serve/files.h"

#define COUNTERS_STATUS_LIMIT 600 /* is above every HTTP status */

struct counters {
	_Atomic uint64_t responses[COUNTERS_STATUS_LIMIT]; /* by their HTTP status */
	_Atomic uint64_t chunks[WIRE_STATUS_COUNT];	   /* except those that were relayed */
	_Atomic uint64_t relayed_chunks;
	_Atomic uint64_t sent_bytes;
};

/* Counts the chunks of a request, after files_respond(). */
void counters_add_files(struct counters *counters, const struct files *files);
/* Prints them in the text format of Prometheus. */
void counters_print(FILE *stream, const struct counters *counters);

#endif
