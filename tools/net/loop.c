/*
 * Drives libcurl's multi interface from epoll. Through two callbacks, libcurl says which sockets to
 * watch and when its next timeout is. Each turn waits for those, and passes on what happened.
 */
#include "tools/net/loop.h"

#include <errno.h>
#include <math.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/util/clock.h"

#define EVENTS_MAX 128

/* libcurl calls this when the events that it wants from a socket change. */
static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *arg, void *unused)
{
	const struct loop *loop = arg;
	struct epoll_event event = { .data.fd = socket };

	(void)easy, (void)unused;
	if (what == CURL_POLL_REMOVE) {
		epoll_ctl(loop->epoll, EPOLL_CTL_DEL, socket, NULL);
		return 0;
	}
	if (what & CURL_POLL_IN)
		event.events |= EPOLLIN;
	if (what & CURL_POLL_OUT)
		event.events |= EPOLLOUT;
	/* If the socket cannot be watched, its request stalls, and the caller makes it again. */
	if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, socket, &event) != 0 && errno == EEXIST)
		epoll_ctl(loop->epoll, EPOLL_CTL_MOD, socket, &event);
	return 0;
}

/* libcurl calls this with the time until its next timeout, or with -1 if it has none. */
static int set_timer(CURLM *multi, long milliseconds, void *arg)
{
	struct loop *loop = arg;

	(void)multi;
	if (milliseconds < 0)
		loop->timer = INFINITY;
	else
		loop->timer = clock_now() + (double)milliseconds / 1000;
	return 0;
}

int loop_init(struct loop *loop)
{
	*loop = (struct loop){
		.epoll = epoll_create1(EPOLL_CLOEXEC),
		.wakeup_fd = -1,
		.timer = INFINITY,
	};
	if (loop->epoll < 0)
		return -errno;
	loop->multi = curl_multi_init();
	if (!loop->multi)
		return -ENOMEM;
	curl_multi_setopt(loop->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(loop->multi, CURLMOPT_SOCKETDATA, loop);
	curl_multi_setopt(loop->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(loop->multi, CURLMOPT_TIMERDATA, loop);
	return 0;
}

void loop_release(struct loop *loop)
{
	if (loop->multi)
		curl_multi_cleanup(loop->multi);
	if (loop->epoll >= 0)
		close(loop->epoll);
}

void loop_watch_wakeup(struct loop *loop, int wakeup_fd)
{
	/* Nobody reads the eventfd, so only an edge can show that it was written again. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.fd = wakeup_fd };

	loop->wakeup_fd = wakeup_fd;
	/* If this fails, the only harm is that a turn waits for its full time. */
	epoll_ctl(loop->epoll, EPOLL_CTL_ADD, wakeup_fd, &event);
}

void loop_keep_connections(struct loop *loop, unsigned count)
{
	curl_multi_setopt(loop->multi, CURLMOPT_MAXCONNECTS, (long)count);
}

int loop_add(struct loop *loop, struct http *http)
{
	const int rc = http_prepare(http);

	if (rc < 0)
		return rc;
	if (curl_multi_add_handle(loop->multi, http->easy) != CURLM_OK)
		return http_end(http, CURLE_OUT_OF_MEMORY);
	return 0;
}

void loop_cancel(struct loop *loop, struct http *http)
{
	curl_multi_remove_handle(loop->multi, http->easy);
}

static void handle_event(struct loop *loop, const struct epoll_event *event)
{
	int actions = 0, running;

	/* An error or a hang-up counts as input, so that libcurl finds it by reading. */
	if (event->events & ~EPOLLOUT)
		actions |= CURL_CSELECT_IN;
	if (event->events & EPOLLOUT)
		actions |= CURL_CSELECT_OUT;
	curl_multi_socket_action(loop->multi, event->data.fd, actions, &running);
}

bool loop_turn(struct loop *loop, double seconds)
{
	const double until_timer = loop->timer - clock_now();
	const double wait = MAX(MIN(seconds, until_timer), 0);
	struct epoll_event events[EVENTS_MAX];
	const int count = epoll_wait(loop->epoll, events, EVENTS_MAX, (int)ceil(1000 * wait));
	const double woken_at = clock_now();
	int running;

	for (int i = 0; i < count; i++)
		if (events[i].data.fd != loop->wakeup_fd)
			handle_event(loop, &events[i]);
	if (clock_now() >= loop->timer) {
		/*
		 * If its own clock says that the timeout is not yet due, libcurl does nothing, and
		 * does not set the timer again. So the timer is set here, for another try.
		 */
		loop->timer = clock_now() + seconds;
		curl_multi_socket_action(loop->multi, CURL_SOCKET_TIMEOUT, 0, &running);
	}
	return count < EVENTS_MAX && clock_now() < woken_at + seconds;
}

struct http *loop_collect(struct loop *loop, int *rc)
{
	int messages_left;
	const CURLMsg *message = curl_multi_info_read(loop->multi, &messages_left);
	struct http *http;
	char *private;

	if (!message)
		return NULL;
	curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
	http = (struct http *)private;
	*rc = http_end(http, message->data.result);
	curl_multi_remove_handle(loop->multi, http->easy);
	return http;
}
