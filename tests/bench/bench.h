/* What the benchmark's programs share. Each of these exits if it fails. */
#ifndef TESTS_BENCH_BENCH_H
#define TESTS_BENCH_BENCH_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static inline double bench_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The lines of standard input: at least one. They last as long as the process. */
static inline char **bench_read_lines(size_t *count)
{
	static char **lines, *text;
	size_t capacity = 0;

	*count = 0;
	if (getdelim(&text, &capacity, '\0', stdin) > 0)
		for (const char *end = text; (end = strchr(end, '\n')); end++)
			++*count;
	if (*count == 0)
		errx(2, "no paths on standard input");
	lines = calloc(*count, sizeof(*lines));
	if (!lines)
		err(EXIT_FAILURE, "cannot hold the paths");
	for (size_t i = 0; i < *count; i++)
		lines[i] = strsep(&text, "\n");
	return lines;
}

static inline pid_t bench_fork(void)
{
	const pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "cannot start a process");
	return child;
}

static inline void bench_await_children(void)
{
	for (int status; wait(&status) > 0;)
		if (status != 0)
			errx(EXIT_FAILURE, "a worker failed");
}

#endif
