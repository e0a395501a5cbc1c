/*
 * An engine that runs in the background, and takes its transfers from a queue that any thread may
 * add to. It is for processes that fetch on demand: the agent, and a server that relays. It keeps a
 * fixed limit on requests, and never gives up on the source.
 *
 * Threads: engine_thread_add() and engine_thread_wake() may overlap, on any threads.
 */
#ifndef TOOLS_TRANSFER_ENGINE_THREAD_H
#define TOOLS_TRANSFER_ENGINE_THREAD_H

#include "tools/transfer/engine.h"

/* What these point to must outlive the thread. */
struct engine_thread_settings {
	struct source *source;
	const struct source_tuning *tuning;
	struct peers *peers;  /* or NULL */
	unsigned jobs;	      /* the limit on requests in flight, unless the source's is lower */
	double stall_timeout; /* as in struct engine_settings, but never 0 */

	/* These two are as in struct transfer_queue, and must not call the functions below. */
	void (*put)(struct transfer *transfer, uint64_t at, const char *data, size_t length);
	void (*end)(void *context, struct transfer *transfer, bool whole);
	void *context;
	/*
	 * This is called if the engine fails, which happens only when memory runs out. Queued
	 * transfers would then never end, so it must end the process.
	 */
	void (*die)(void);
};

struct engine_thread;

/* Copies the settings. Returns 0 or a negative errno. */
int engine_thread_start(struct engine_thread **out, const struct engine_thread_settings *settings);
/* Ends the thread, and frees it. Every transfer that was added must have ended. */
void engine_thread_stop(struct engine_thread *thread);

/* Queues a transfer, which the caller gets back through `end`. Call engine_thread_wake() next. */
void engine_thread_add(struct engine_thread *thread, struct transfer *transfer);
/* Starts the transfers that were added. Adding several first lets the source batch them. */
void engine_thread_wake(struct engine_thread *thread);

#endif
