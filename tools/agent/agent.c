#include "tools/agent/agent.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "cachestore/runtime/miss_decode.h"
#include "tools/agent/cache_writer.h"
#include "tools/agent/descriptors.h"
#include "tools/agent/inflight.h"
#include "tools/util/clock.h"

#define IDLE_SECONDS 10.0
#define EVENTS_MAX 64
/* Those in the listener's queue receive_request from the agent after so long, well within a job's
 * patience. */
#define QUEUE_SILENCE_SECONDS 4.0

/* One connection, which asks one request. */
struct client {
	int fd;
	struct chunk *chunk; /* that it waits for; NULL until it has asked */
	TAILQ_ENTRY(client) link;
};

struct agent {
	int listener, epoll;
	struct cs_dataset dataset;
	struct fetcher fetcher;
	struct inflight table;
	struct cache_writer *writer;
	TAILQ_HEAD(, client) clients;
	size_t client_count, most_clients;
	bool is_full; /* further clients wait in the listener's queue, which is not watched */
	double queue_told_at; /* when that queue was last empty, or answered */
	double busy_at, beat_at;
};

static bool is_awaited(const struct agent *agent, const struct chunk *chunk)
{
	const struct client *client;

	TAILQ_FOREACH(client, &agent->clients, link)
	if (client->chunk == chunk)
		return true;
	return false;
}

static void close_client(struct agent *agent, struct client *client)
{
	struct chunk *chunk = client->chunk;

	/* A child that is fetching credentials may have a copy, which would keep it in the set. */
	epoll_ctl(agent->epoll, EPOLL_CTL_DEL, client->fd, NULL);
	close(client->fd);
	TAILQ_REMOVE(&agent->clients, client, link);
	agent->client_count--;
	/* A small piece is as good as fetched, but all of a large file may take hours. */
	if (chunk && !chunk->done && chunk->length >= CS_LARGE_MIN && !is_awaited(agent, chunk))
		chunk_fail(chunk, -EIO, "nobody is waiting for it any more");
	chunk_put(chunk);
	free(client);
}

/* A client that cannot be told asks again, or has gone. */
static void send_response(const struct client *client, struct cs_miss_response *answer, int fd)
{
	_Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(fd))] = "";
	struct iovec part = { answer, sizeof(*answer) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (fd >= 0) {
		message.msg_control = rights;
		message.msg_controllen = sizeof(rights);
		*(struct cmsghdr *)rights =
			(struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA((struct cmsghdr *)rights), &fd, sizeof(fd));
	}
	sendmsg(client->fd, &message, MSG_NOSIGNAL);
}

/* The shim tells only these apart. */
static int error_for_job(int rc)
{
	if (rc == SOURCE_CHANGED)
		return -ESTALE;
	return rc == -ENOMEM || rc == -EACCES ? rc : -EIO;
}

static void answer(struct agent *agent, struct client *client)
{
	const struct chunk *chunk = client->chunk;
	const int rc = chunk->transfer.error;
	struct cs_miss_response answer = { 0, chunk->offset, chunk->length, chunk->transfer.seen };

	if (rc < 0) {
		answer.error = error_for_job(rc);
		snprintf(answer.why, sizeof(answer.why), "cannot fetch it from '%.200s': %s",
			 agent->fetcher.tree, chunk->why);
	}
	if (rc < 0 && *agent->fetcher.fault)
		stpcpy(answer.why, agent->fetcher.fault);
	if (rc == 0)
		stpcpy(answer.why, fetcher_complaint(&agent->fetcher));
	send_response(client, &answer, rc < 0 ? -1 : chunk->fd);
	close_client(agent, client);
}

static void receive_request(struct agent *agent, struct client *client)
{
	struct cs_miss_request request;
	char data[CS_MISS_REQUEST_MAX];
	const ssize_t length = recv(client->fd, data, sizeof(data), 0);

	if (length < 0 && errno == EAGAIN)
		return;
	if (length <= 0 || client->chunk || cs_miss_request_decode(&request, data, length) < 0 ||
	    !(client->chunk = inflight_get(&agent->table, &request)))
		close_client(agent, client);
	else if (client->chunk->done)
		answer(agent, client);
}

static int watch(const struct agent *agent, int fd, struct client *client)
{
	return epoll_ctl(agent->epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, .data.ptr = client });
}

/* It fetches with this user's credentials, so it answers nobody else. */
static bool is_same_user(int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       peer.uid == geteuid();
}

/* Returns the next connection in the listener's queue, or -EAGAIN if there is none. */
static int take_connection(struct agent *agent)
{
	const int fd = accept4(agent->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	const int rc = fd < 0 ? -errno : fd;

	if (rc == -EAGAIN)
		agent->queue_told_at = clock_now();
	return rc;
}

static void add_client(struct agent *agent, int fd)
{
	struct client *client = is_same_user(fd) ? calloc(1, sizeof(*client)) : NULL;

	if (!client || watch(agent, fd, client) != 0) {
		close(fd);
		free(client);
		return;
	}
	client->fd = fd;
	TAILQ_INSERT_TAIL(&agent->clients, client, link);
	agent->client_count++;
	agent->busy_at = clock_now();
	receive_request(agent, client);
}

static void admit(struct agent *agent)
{
	int fd = 0;
	bool is_full;

	while (agent->client_count < agent->most_clients && (fd = take_connection(agent)) >= 0)
		add_client(agent, fd);
	is_full = fd != -EAGAIN;
	if (is_full != agent->is_full)
		epoll_ctl(agent->epoll, EPOLL_CTL_MOD, agent->listener,
			  &(struct epoll_event){ is_full ? 0 : EPOLLIN });
	agent->is_full = is_full;
}

/* A connection in the queue gets no beats, so its job would take a slow source for a dead agent. */
static void reassure_queue(struct agent *agent)
{
	const double until = clock_now() + 1;
	int fd;

	while (clock_now() < until && (fd = take_connection(agent)) >= 0) {
		/* A close with the request unread would reset the connection, answer and all. */
		recv(fd, NULL, 0, 0);
		send_response(&(struct client){ fd }, &(struct cs_miss_response){ -EBUSY }, -1);
		close(fd);
	}
	agent->queue_told_at = clock_now();
}

static void deliver(struct agent *agent, struct chunk *chunk)
{
	for (struct client *client = TAILQ_FIRST(&agent->clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		if (client->chunk == chunk)
			answer(agent, client);
	}
	if (!chunk->transfer.error && chunk->entry.id)
		cache_writer_offer(agent->writer, chunk);
}

static void beat(struct agent *agent)
{
	const struct client *client;

	agent->beat_at = clock_now();
	TAILQ_FOREACH(client, &agent->clients, link)
	{
		if (!client->chunk)
			continue;
		send_response(client, &(struct cs_miss_response){ -EINPROGRESS }, -1);
		agent->busy_at = agent->beat_at;
	}
	if (agent->beat_at >= agent->queue_told_at + QUEUE_SILENCE_SECONDS)
		reassure_queue(agent);
}

static void turn(struct agent *agent)
{
	struct epoll_event events[EVENTS_MAX];
	const int count = epoll_wait(agent->epoll, events, EVENTS_MAX, 250);

	/* Clients come first, since the other steps may close_client any of them. */
	for (int i = 0; i < count; i++)
		if (events[i].data.ptr)
			receive_request(agent, events[i].data.ptr);
	eventfd_read(agent->fetcher.wakeup_fd, &(eventfd_t){ 0 });
	for (struct chunk *chunk; (chunk = fetcher_collect(&agent->fetcher)); chunk_put(chunk))
		if (inflight_finish(&agent->table, chunk))
			deliver(agent, chunk);
	inflight_trim(&agent->table);
	admit(agent);
	fetcher_start_deferred(&agent->fetcher);
	if (clock_now() >= agent->beat_at + 1)
		beat(agent);
}

static int start(struct agent *agent, const struct agent_settings *settings)
{
	const bool exists =
		cs_dataset_read(&agent->dataset, settings->cache, settings->name) == 0 &&
		agent->dataset.seed == settings->seed;
	const struct descriptors most = descriptors_divide();

	agent->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (fetcher_start(&agent->fetcher, settings, exists ? &agent->dataset : NULL) < 0 ||
	    watch(agent, agent->listener, NULL) != 0 ||
	    watch(agent, agent->fetcher.wakeup_fd, NULL) != 0)
		return -EIO;
	inflight_init(&agent->table, &agent->fetcher, most.recent);
	agent->writer = cache_writer_open(settings, most.waiting);
	agent->most_clients = most.clients;
	agent->busy_at = agent->queue_told_at = clock_now();
	return 0;
}

void agent_run(const struct agent_settings *settings, int listener)
{
	struct agent agent = { listener, .clients = TAILQ_HEAD_INITIALIZER(agent.clients) };
	const int rc = start(&agent, settings);
	const double started = clock_now();

	/* One that could not open the source makes way soon, for another that may. */
	while (rc == 0 &&
	       clock_now() < (*agent.fetcher.fault ? started + 1 : agent.busy_at + IDLE_SECONDS))
		turn(&agent);

	/* Whoever has just connected finds us gone, and starts the next. */
	close(listener);
	cache_writer_close(agent.writer);
	/* The fetcher's threads are still running, so no library may be torn down. */
	_exit(rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}
