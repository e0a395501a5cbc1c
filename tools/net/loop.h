/* Many requests at once on one thread, through libcurl's multi interface and epoll. */
#ifndef TOOLS_NET_LOOP_H
#define TOOLS_NET_LOOP_H

#include "tools/net/http.h"

struct loop {
	CURLM *multi;
	int epoll;
	int wakeup_fd;
	double timer; /* when libcurl wants to be called; infinite if it does not */
};

/* Release it either way, once it has no requests. */
int loop_init(struct loop *loop);
void loop_release(struct loop *loop);

/* Ends a turn's wait each time that an eventfd is written. */
void loop_heed(struct loop *loop, int wakeup_fd);
/* Idle connections past this many are closed. */
void loop_keep_connections(struct loop *loop, unsigned count);

/* Starts a request that has been begun. An error is as from http_perform(). */
int loop_add(struct loop *loop, struct http *http);
/* Abandons a request, and its connection. */
void loop_cancel(struct loop *loop, struct http *http);

/* Waits up to `seconds` for something to do, and does it. False if more may be waiting. */
bool loop_turn(struct loop *loop, double seconds);
/* Removes a request that has ended, with `rc` as from http_perform(). NULL if there is none. */
struct http *loop_collect(struct loop *loop, int *rc);

#endif
