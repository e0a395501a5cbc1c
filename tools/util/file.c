/* Reads a file or a pipe to its end, within a limit on size and a deadline. */
#include "tools/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/util/clock.h"

#define POLL_MILLISECONDS 100 /* how often the deadline is checked */

/* Returns the length that was read, or a negative errno. `buffer` has `limit` + 1 bytes. */
static ssize_t read_to_end(int fd, char *buffer, size_t limit, double deadline)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	size_t length = 0;

	while (length <= limit) {
		ssize_t n;

		if (clock_now() > deadline)
			return -ETIMEDOUT;
		if (poll(&readable, 1, POLL_MILLISECONDS) <= 0)
			continue;
		n = read(fd, buffer + length, limit + 1 - length);
		if (n < 0)
			return -errno;
		if (n == 0)
			return (ssize_t)length;
		length += n;
	}
	return -EFBIG;
}

static int read_text(char **out, int fd, size_t limit, double deadline)
{
	char *text = malloc(limit + 1);
	ssize_t length;

	if (!text)
		return -ENOMEM;
	length = read_to_end(fd, text, limit, deadline);
	if (length < 0) {
		free(text);
		return (int)length;
	}
	text[length] = '\0';
	*out = text;
	return 0;
}

int file_read(char **out, const char *path, size_t limit)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	int rc;

	if (fd < 0)
		return -errno;
	rc = read_text(out, fd, limit, INFINITY);
	close(fd);
	return rc;
}

/* Starts the command with `output` as its stdout. Returns its process id, or a negative errno. */
static pid_t start_shell(const char *command, int output)
{
	char *const arguments[] = { "sh", "-c", (char *)command, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child = -ECHILD;
	int rc = posix_spawn_file_actions_init(&actions);

	if (rc != 0)
		return -rc;
	rc = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	if (rc == 0)
		rc = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY,
						      0);
	if (rc == 0)
		rc = posix_spawn(&child, "/bin/sh", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return rc == 0 ? child : -rc;
}

int file_read_command(char **out, const char *command, size_t limit, double seconds)
{
	int pipe_fds[2], rc, status = 0;
	pid_t child;

	if (pipe2(pipe_fds, O_CLOEXEC) != 0)
		return -errno;
	child = start_shell(command, pipe_fds[1]);
	close(pipe_fds[1]);
	if (child < 0) {
		close(pipe_fds[0]);
		return child;
	}
	rc = read_text(out, pipe_fds[0], limit, clock_now() + seconds);
	close(pipe_fds[0]);
	if (rc < 0)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	if (rc < 0)
		return rc;
	if (status != 0) {
		free(*out);
		return -ECHILD;
	}
	return 0;
}
