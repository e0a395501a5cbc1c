/*
 * Runs a step of a check in a child process, with a deadline, and captures its output through a
 * pipe. The doctor can then report a mount or a server that hangs, instead of hanging with it.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"
#include "tools/util/clock.h"
#include "tools/util/process.h"
#include "tools/util/text.h"

#define MILLISECONDS_PER_SECOND 1000

/* Returns the child's id, and sets *output_fd to the pipe from it. Or returns a negative errno. */
static pid_t start_trial(int (*trial)(const void *arg), const void *arg, int *output_fd)
{
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return -errno;
	child = fork();
	if (child < 0) {
		const int rc = -errno;

		close(ends[0]);
		close(ends[1]);
		return rc;
	}
	if (child == 0) {
		dup2(ends[1], STDOUT_FILENO);
		dup2(ends[1], STDERR_FILENO);
		_exit(trial(arg));
	}
	close(ends[1]);
	*output_fd = ends[0];
	return child;
}

/* Returns false if the deadline passes first. */
static bool wait_until_readable(int fd, double deadline)
{
	struct pollfd poll_fd = { .fd = fd, .events = POLLIN };

	for (;;) {
		const double seconds_left = deadline - clock_now();

		if (seconds_left <= 0)
			return false;
		if (poll(&poll_fd, 1, (int)(MILLISECONDS_PER_SECOND * seconds_left) + 1) > 0)
			return true;
	}
}

/*
 * Reads the pipe to its end, and keeps as much as fits in `output`. Returns false if the pipe is
 * still open at the deadline.
 */
static bool read_output(int fd, double deadline, char output[DOCTOR_TEXT_MAX])
{
	size_t length = 0;

	output[0] = '\0';
	while (wait_until_readable(fd, deadline)) {
		char buffer[PIPE_BUF];
		const ssize_t count = read(fd, buffer, sizeof(buffer));
		size_t kept;

		if (count <= 0)
			return true;
		kept = MIN((size_t)count, DOCTOR_TEXT_MAX - 1 - length);
		memcpy(output + length, buffer, kept);
		length += kept;
		output[length] = '\0';
	}
	return false;
}

static void tidy_output(char *output)
{
	const char *rest;

	text_trim(output);
	if (strncmp(output, "larder: ", strlen("larder: ")) != 0)
		return;
	rest = output + strlen("larder: ");
	memmove(output, rest, strlen(rest) + 1);
}

int doctor_try(int (*trial)(const void *arg), const void *arg, double seconds,
	       char output[DOCTOR_TEXT_MAX])
{
	int output_fd = -1, status = 0;
	const pid_t child = start_trial(trial, arg, &output_fd);
	bool has_ended;

	if (child < 0) {
		snprintf(output, DOCTOR_TEXT_MAX, "cannot start a process: %s", cs_strerror(child));
		return child;
	}
	has_ended = read_output(output_fd, clock_now() + seconds, output);
	close(output_fd);
	tidy_output(output);
	if (!has_ended) {
		/* We do not wait for it. On a mount that hangs, even SIGKILL may never end it. */
		kill(child, SIGKILL);
		return -ETIMEDOUT;
	}
	waitpid(child, &status, 0);
	return process_exit_status(status);
}
