/*
 * Tells a connection that is much slower than its fellows. A new one gets another port, and with it
 * very likely another network path and another server.
 *
 * Threads: calls may overlap.
 */
#ifndef TOOLS_NET_STRAGGLER_H
#define TOOLS_NET_STRAGGLER_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define STRAGGLER_CLASSES 64

/* What is usual for requests of each size. Set `lock`, and zero the rest. */
struct straggler {
	pthread_mutex_t lock;
	double median[STRAGGLER_CLASSES];
	unsigned samples[STRAGGLER_CLASSES];
	uint8_t strikes[UINT16_MAX + 1]; /* slow requests in a row, by local port */
};

/* Notes a request for `bytes` that succeeded. */
void straggler_note(struct straggler *straggler, uint16_t port, uint64_t bytes, double seconds);
/* True, once, for a connection whose latest requests were all slow. */
bool straggler_condemns(struct straggler *straggler, uint16_t port);
/* Whether a request under way would end sooner if it started again on another connection. */
bool straggler_is_hopeless(struct straggler *straggler, uint64_t bytes, uint64_t received,
			   double seconds);

#endif
