#include "tools/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/util/clock.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

void doctor_say(struct doctor *doctor, enum verdict verdict, const char *remedy, const char *format,
		...)
{
	static const char *const words[VERDICT_COUNT] = { "ok", "warn", "fail" };
	char finding[2 * DOCTOR_TEXT_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(finding, sizeof(finding), format, args);
	va_end(args);
	doctor->counts[verdict]++;
	if (doctor->list) {
		json_array_append_new(doctor->list,
				      json_pack("{ss ss so so}", "check", doctor->topic, "verdict",
						words[verdict], "finding", text_json(finding),
						"remedy",
						remedy ? text_json(remedy) : json_null()));
		return;
	}
	printf("%-6s%-13s", words[verdict], doctor->topic);
	report_escaped(stdout, finding);
	if (remedy) {
		printf("\n%19sremedy: ", "");
		report_escaped(stdout, remedy);
	}
	putchar('\n');
	fflush(stdout);
}

/* False if the pipe was still open at the deadline. */
static bool collect(int fd, double deadline, char output[DOCTOR_TEXT_MAX])
{
	size_t length = 0;
	ssize_t n = 1;

	for (double left; n > 0 && (left = deadline - clock_now()) > 0;) {
		const size_t room = DOCTOR_TEXT_MAX - 1 - length;
		char excess[256];

		if (poll(&(struct pollfd){ fd, POLLIN }, 1, (int)(1000 * left) + 1) <= 0)
			continue;
		n = room > 0 ? read(fd, output + length, room) : read(fd, excess, sizeof(excess));
		length += room > 0 && n > 0 ? n : 0;
	}
	output[length] = '\0';
	return n <= 0;
}

static void tidy(char *output)
{
	static const char name[] = "larder: ";

	text_trim(output);
	if (strncmp(output, name, strlen(name)) == 0)
		memmove(output, output + strlen(name), strlen(output + strlen(name)) + 1);
}

int doctor_try(int (*trial)(const void *arg), const void *arg, double seconds,
	       char output[DOCTOR_TEXT_MAX])
{
	int ends[2] = { -1, -1 }, status = 0;
	const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	const int error = errno;
	bool ended;

	if (child == 0) {
		dup2(ends[1], STDOUT_FILENO);
		dup2(ends[1], STDERR_FILENO);
		_exit(trial(arg));
	}
	close(ends[1]);
	if (child < 0)
		snprintf(output, DOCTOR_TEXT_MAX, "cannot start a process: %s",
			 cs_strerror(-error));
	ended = child > 0 && collect(ends[0], clock_now() + seconds, output);
	close(ends[0]);
	if (child < 0)
		return -error;
	tidy(output);
	/* It is not waited for: on a mount that hangs, it may never end. */
	if (!ended) {
		kill(child, SIGKILL);
		return -ETIMEDOUT;
	}
	waitpid(child, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
