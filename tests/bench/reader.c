/*
 * bench_reader WORK PASSES < PATHS
 *
 * Does one kind of work on each path, in the order given, PASSES times over. Prints the seconds
 * that took, and a digest of what it saw. The digest comes from one more pass, which is not timed,
 * so that hashing does not dilute the comparison.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef void work_fn(const char *path);

static _Alignas(4096) char buffer[1 << 20];
static bool digesting;
static uint64_t digest;

static void observe(const void *bytes, size_t size)
{
	if (digesting)
		digest = XXH64(bytes, size, digest);
}

static void stat_file(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0)
		err(EXIT_FAILURE, "cannot stat '%s'", path);
	observe(&st.st_mode, sizeof(st.st_mode));
	observe(&st.st_size, sizeof(st.st_size));
	observe(&st.st_mtim, sizeof(st.st_mtim));
}

static void open_read_close(const char *path)
{
	int fd = open(path, O_RDONLY);
	ssize_t size;

	if (fd < 0 || (size = read(fd, buffer, sizeof(buffer))) < 0 || close(fd) < 0)
		err(EXIT_FAILURE, "cannot read '%s'", path);
	observe(buffer, size);
}

static void open_fstat_read_close(const char *path)
{
	int fd = open(path, O_RDONLY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		err(EXIT_FAILURE, "cannot open '%s'", path);
	if (st.st_size > (off_t)sizeof(buffer))
		errx(EXIT_FAILURE, "cannot read '%s': larger than the buffer", path);
	if (read(fd, buffer, st.st_size) != st.st_size || close(fd) < 0)
		err(EXIT_FAILURE, "cannot read all of '%s'", path);
	observe(buffer, st.st_size);
}

static work_fn *find_work(const char *name)
{
	static const struct {
		const char *name;
		work_fn *work;
	} works[] = {
		{ "stat", stat_file },
		{ "open-read-close", open_read_close },
		{ "open-fstat-read-close", open_fstat_read_close },
	};

	for (size_t i = 0; i < sizeof(works) / sizeof(*works); i++)
		if (strcmp(works[i].name, name) == 0)
			return works[i].work;
	errx(2, "unknown work '%s'", name);
}

/* The lines of standard input, each ended by a NUL, and then an empty one. */
static char *read_paths(void)
{
	char *paths = NULL;
	size_t capacity = 0;

	if (getdelim(&paths, &capacity, '\0', stdin) <= 0)
		errx(2, "no paths on standard input");
	for (char *end = paths; (end = strchr(end, '\n'));)
		*end++ = '\0';
	return paths;
}

static void run_pass(work_fn *work, const char *paths)
{
	for (const char *path = paths; *path; path += strlen(path) + 1)
		work(path);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	double start, seconds;
	work_fn *work;
	char *paths;

	if (argc != 3)
		errx(2, "usage: bench_reader WORK PASSES < PATHS");
	work = find_work(argv[1]);
	paths = read_paths();

	start = now();
	for (long passes = strtol(argv[2], NULL, 10); passes > 0; passes--)
		run_pass(work, paths);
	seconds = now() - start;

	digesting = true;
	run_pass(work, paths);
	free(paths);
	printf("%.9f %016" PRIx64 "\n", seconds, digest);
	return EXIT_SUCCESS;
}
