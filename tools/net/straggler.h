/*
 * Detects a connection that is much slower than the others, so that it can be replaced. A new
 * connection gets another local port, and with it very likely another network path and another
 * server. A connection is known here by its local port.
 *
 * Threads: calls may overlap.
 */
#ifndef TOOLS_NET_STRAGGLER_H
#define TOOLS_NET_STRAGGLER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define STRAGGLER_CLASSES 64

/* Initialise `lock`, and zero the rest, which is private. */
struct straggler {
	pthread_mutex_t lock;
	double median[STRAGGLER_CLASSES]; /* seconds, for each class of size */
	unsigned samples[STRAGGLER_CLASSES];
	uint8_t slow_streak[UINT16_MAX + 1]; /* slow requests in a row, by local port */
};

/* Records that a request for `bytes` succeeded, and took `seconds`. */
void straggler_note(struct straggler *straggler, uint16_t port, uint64_t bytes, double seconds);
/* Returns whether the connection's latest requests were all slow, and if so forgets them. */
bool straggler_should_replace(struct straggler *straggler, uint16_t port);
/*
 * Returns whether a request that has `received` part of its `bytes` in `seconds` would end much
 * sooner if it started again on another connection.
 */
bool straggler_is_hopeless(struct straggler *straggler, uint64_t bytes, uint64_t received,
			   double seconds);

#endif
