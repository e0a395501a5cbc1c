#include "tools/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/util/clock.h"

/* Closes `fd`. */
static int read_all(char **out, int fd, size_t most, double deadline)
{
	struct pollfd ready = { fd, POLLIN };
	char *text = malloc(most + 1);
	size_t length = 0;
	int rc = text ? 0 : -ENOMEM;

	for (ssize_t n = 1; rc == 0 && n != 0;) {
		if (clock_now() > deadline)
			rc = -ETIMEDOUT;
		else if (poll(&ready, 1, 100) <= 0)
			continue;
		else if ((n = read(fd, text + length, most + 1 - length)) < 0)
			rc = -errno;
		else if ((length += n) > most)
			rc = -EFBIG;
	}
	close(fd);
	if (rc < 0) {
		free(text);
		return rc;
	}
	text[length] = '\0';
	*out = text;
	return 0;
}

int file_read(char **out, const char *path, size_t most)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : read_all(out, fd, most, INFINITY);
}

/* Returns the process's id. */
static pid_t start_shell(const char *command, int output)
{
	char *const arguments[] = { "sh", "-c", (char *)command, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child = -ECHILD;
	int rc = posix_spawn_file_actions_init(&actions);

	if (rc != 0)
		return -rc;
	rc = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
		     ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)
		     ?: posix_spawn(&child, "/bin/sh", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	return rc == 0 ? child : -rc;
}

int file_read_command(char **out, const char *command, size_t most, double seconds)
{
	int ends[2], rc, status = 0;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return -errno;
	child = start_shell(command, ends[1]);
	close(ends[1]);
	if (child < 0) {
		close(ends[0]);
		return child;
	}
	rc = read_all(out, ends[0], most, clock_now() + seconds);
	if (rc < 0)
		kill(child, SIGKILL);
	waitpid(child, &status, 0);
	if (rc < 0 || status == 0)
		return rc;
	free(*out);
	return -ECHILD;
}
