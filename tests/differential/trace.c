#include "tests/differential/trace.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CONTEXT_LINES 60
#define LINE_MAX_BYTES (2 * TEXT_MAX)

/* Shared with children. */
static struct progress {
	size_t offset; /* of the next line in `expected` */
	long calls;
} * progress;

/* Lines end in NUL, the one byte that no file name holds. NULL in the oracle's run. */
static const char *expected;
static uint64_t run_seed;

static const char *next_line(void)
{
	return expected + progress->offset;
}

static const char *lines_back(const char *line, int count)
{
	while (count-- && line > expected)
		for (line--; line > expected && line[-1];)
			line--;
	return line;
}

static _Noreturn void differ(const char *got)
{
	const char *wanted = next_line();

	fprintf(stderr, "seed %" PRIu64 " differs at call %ld, after:\n", run_seed,
		progress->calls);
	for (const char *line = lines_back(wanted, CONTEXT_LINES); line < wanted;
	     line += strlen(line) + 1)
		fprintf(stderr, "        %s\n", line);
	fprintf(stderr, "oracle: %s\nshim:   %s\n", wanted, got);
	_exit(EXIT_FAILURE);
}

static void crashed(int number)
{
	differ(strsignal(number));
}

static const char *map_file(const char *path)
{
	int fd = open(path, O_RDONLY);
	void *bytes = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		err(2, "cannot map '%s'", path);
	close(fd);
	return bytes;
}

void trace_start(const char *path, uint64_t seed)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE };

	progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	if (progress == MAP_FAILED)
		err(2, "cannot map memory");
	run_seed = seed;
	if (!path)
		return;
	expected = map_file(path);
	for (size_t i = 0; i < COUNT_OF(crashes); i++)
		sysv_signal(crashes[i], crashed);
}

long trace_calls(void)
{
	return progress->calls;
}

void trace(const char *format, ...)
{
	char line[LINE_MAX_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	ssize_t size = strlen(line) + 1;

	if (!expected && write(STDOUT_FILENO, line, size) != size)
		err(2, "cannot write the trace");
	if (expected && strcmp(line, next_line()) != 0)
		differ(line);
	progress->offset += size;
}

void trace_bytes(const void *bytes, long length)
{
	uint64_t digest = 0;

	for (long at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, (const char *)bytes + at, length - at < 8 ? length - at : 8);
		digest = (digest ^ word ^ digest >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	}
	if (length > 0)
		trace("  %ld bytes, digest %016" PRIx64, length, digest);
}

void trace_choice(const char *name, char answer[TEXT_MAX],
		  void (*choose)(char answer[TEXT_MAX], const void *arg), const void *arg)
{
	uint64_t afterwards = random_next();

	if (expected)
		snprintf(answer, TEXT_MAX, "%s", next_line() + strlen(name) + strlen(" = "));
	else
		choose(answer, arg);
	random_seed(afterwards);
	trace("%s = %s", name, answer);
}

long library(long result)
{
	if (result >= 0)
		errno = ERRNO_UNTOUCHED;
	return result;
}

long non_null(const void *result)
{
	return library(result ? 0 : -1);
}

void trace_call(const char *text)
{
	progress->calls++;
	trace("%s", text);
	errno = ERRNO_UNTOUCHED;
}

long trace_result(long result)
{
	if (errno == ERRNO_UNTOUCHED)
		trace("  -> %ld", result);
	else
		trace("  -> %ld, %m", result);
	return result;
}
