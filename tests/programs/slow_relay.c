/*
 * slow_relay MICROSECONDS SERVER [IGNORED]...
 *
 * Runs SERVER on standard input, and passes on whatever it writes after a delay. Replies wait side
 * by side, as on a long wire, so requests in flight together are delayed once between them.
 * It stands in for ssh, whose arguments it ignores.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000

struct reply {
	struct reply *next;
	int64_t due;
	size_t size;
	char bytes[];
};

static struct reply *oldest, *newest;

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Returns the descriptor that its replies come from. */
static int start_server(const char *server)
{
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0 || (child = fork()) < 0)
		err(EXIT_FAILURE, "cannot start '%s'", server);
	if (child == 0) {
		if (dup2(ends[1], STDOUT_FILENO) >= 0)
			execl(server, server, NULL);
		err(EXIT_FAILURE, "cannot run '%s'", server);
	}
	close(ends[1]);
	return ends[0];
}

/* Returns the number of bytes taken, which is 0 once the server has left. */
static size_t take_reply(int server, int64_t delay)
{
	static char bytes[1 << 16];
	ssize_t size = read(server, bytes, sizeof(bytes));
	struct reply *reply;

	if (size < 0 || !(reply = malloc(sizeof(*reply) + size)))
		err(EXIT_FAILURE, "cannot take a reply");
	*reply = (struct reply){ .due = now() + delay, .size = size };
	memcpy(reply->bytes, bytes, size);
	*(oldest ? &newest->next : &oldest) = reply;
	newest = reply;
	return size;
}

static void send_oldest(void)
{
	struct reply *reply = oldest;

	for (size_t sent = 0; sent < reply->size;) {
		ssize_t size = write(STDOUT_FILENO, reply->bytes + sent, reply->size - sent);

		if (size < 0)
			err(EXIT_FAILURE, "cannot send a reply");
		sent += size;
	}
	oldest = reply->next;
	free(reply);
}

int main(int argc, char **argv)
{
	struct pollfd server = { .events = POLLIN };
	int64_t delay;

	if (argc < 3)
		errx(2, "usage: slow_relay MICROSECONDS SERVER [IGNORED]...");
	delay = strtoll(argv[1], NULL, 10) * 1000;
	server.fd = start_server(argv[2]);

	while (server.fd >= 0 || oldest) {
		int64_t wait = oldest ? oldest->due - now() : 0;
		struct timespec timeout = { wait / NS_PER_SECOND, wait % NS_PER_SECOND };

		if (oldest && wait <= 0)
			send_oldest();
		else if (ppoll(&server, 1, oldest ? &timeout : NULL, NULL) > 0 &&
			 take_reply(server.fd, delay) == 0)
			server.fd = -1;
	}
	return EXIT_SUCCESS;
}
