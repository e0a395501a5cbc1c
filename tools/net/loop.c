#include "tools/net/loop.h"

#include <errno.h>
#include <math.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "tools/util/clock.h"

#define EVENTS_MAX 128

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *arg, void *unused)
{
	const struct loop *loop = arg;
	struct epoll_event event = {
		.events =
			(what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
		.data.fd = socket,
	};

	(void)easy, (void)unused;
	/* A socket that cannot be watched stalls, and its request is made again. */
	if (what == CURL_POLL_REMOVE)
		epoll_ctl(loop->epoll, EPOLL_CTL_DEL, socket, NULL);
	else if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, socket, &event) != 0 && errno == EEXIST)
		epoll_ctl(loop->epoll, EPOLL_CTL_MOD, socket, &event);
	return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *arg)
{
	struct loop *loop = arg;

	(void)multi;
	loop->timer = milliseconds < 0 ? INFINITY : clock_now() + (double)milliseconds / 1000;
	return 0;
}

int loop_init(struct loop *loop)
{
	*loop = (struct loop){ .epoll = epoll_create1(EPOLL_CLOEXEC),
			       .wakeup_fd = -1,
			       .timer = INFINITY };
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

/* If this fails, the turn only lasts its full time. */
void loop_heed(struct loop *loop, int wakeup_fd)
{
	loop->wakeup_fd = wakeup_fd;
	epoll_ctl(loop->epoll, EPOLL_CTL_ADD, wakeup_fd,
		  &(struct epoll_event){ EPOLLIN | EPOLLET, .data.fd = wakeup_fd });
}

void loop_keep_connections(struct loop *loop, unsigned count)
{
	curl_multi_setopt(loop->multi, CURLMOPT_MAXCONNECTS, (long)count);
}

int loop_add(struct loop *loop, struct http *http)
{
	int rc = http_ready(http);

	if (rc == 0 && curl_multi_add_handle(loop->multi, http->easy) != CURLM_OK)
		rc = http_end(http, CURLE_OUT_OF_MEMORY);
	return rc;
}

void loop_cancel(struct loop *loop, struct http *http)
{
	curl_multi_remove_handle(loop->multi, http->easy);
}

bool loop_turn(struct loop *loop, double seconds)
{
	const double wait = MAX(MIN(seconds, loop->timer - clock_now()), 0);
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(loop->epoll, events, EVENTS_MAX, (int)ceil(1000 * wait)), running;
	const double woken = clock_now();

	for (int i = 0; i < count; i++) {
		const uint32_t ready = events[i].events;

		if (events[i].data.fd == loop->wakeup_fd)
			continue;
		curl_multi_socket_action(loop->multi, events[i].data.fd,
					 (ready & ~EPOLLOUT ? CURL_CSELECT_IN : 0) |
						 (ready & EPOLLOUT ? CURL_CSELECT_OUT : 0),
					 &running);
	}
	if (clock_now() >= loop->timer) {
		/* libcurl does not set the timer again if its clock says that it is not yet due. */
		loop->timer = clock_now() + seconds;
		curl_multi_socket_action(loop->multi, CURL_SOCKET_TIMEOUT, 0, &running);
	}
	return count < EVENTS_MAX && clock_now() < woken + seconds;
}

struct http *loop_collect(struct loop *loop, int *rc)
{
	int left;
	const CURLMsg *message = curl_multi_info_read(loop->multi, &left);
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
