/*
 * Runs many HTTP requests at once on one thread. Add requests, and then call loop_turn() and
 * loop_collect() by turns. The loop does not time out a silent server: the caller checks each
 * request with http_is_stalled(), and cancels it.
 *
 * Threads: one thread at a time may use a loop.
 */
#ifndef TOOLS_NET_LOOP_H
#define TOOLS_NET_LOOP_H

#include "tools/net/http.h"

/* The fields are private. */
struct loop {
	CURLM *multi;
	int epoll;
	int wakeup_fd; /* or -1 */
	double timer;  /* when libcurl wants to be called; infinite if it does not */
};

/* Returns 0 or a negative errno. Call loop_release() even if it fails. */
int loop_init(struct loop *loop);
/* The loop must have no requests left. */
void loop_release(struct loop *loop);

/* Has a turn stop waiting whenever the eventfd `wakeup_fd` is written. The loop never reads it. */
void loop_watch_wakeup(struct loop *loop, int wakeup_fd);
/* Keeps up to `count` idle connections open for later requests. */
void loop_keep_connections(struct loop *loop, unsigned count);

/* Starts a request that http_begin() has set up. It fails as http_perform() does. */
int loop_add(struct loop *loop, struct http *http);
/* Abandons a request, and its connection. */
void loop_cancel(struct loop *loop, struct http *http);

/*
 * Waits up to `seconds` for something to do, and does it. Returns false if the loop may be behind:
 * more events may be waiting, or handling these took longer than `seconds`.
 */
bool loop_turn(struct loop *loop, double seconds);
/*
 * Removes and returns a request that has ended, and sets *rc to what http_perform() would have
 * returned. Returns NULL if no request has ended.
 */
struct http *loop_collect(struct loop *loop, int *rc);

#endif
