/*
 * bench_reader WORK PASSES [threads|processes COUNT] < PATHS
 *
 * Does one kind of work on each path, in the order given, PASSES times over; several workers take
 * a share of the paths each. Prints the seconds that took, and a digest of what it saw. The digest
 * comes from one more pass, which is not timed, so that hashing does not dilute the comparison.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "tests/bench/bench.h"

#define FILE_MAX (1 << 20)
#define WORKERS_MAX 64

struct job {
	const char *path;
	int fd; /* these three are for a bare pread */
	off_t offset;
	size_t size;
};

typedef void work_fn(const struct job *job);

struct worker {
	work_fn *work;
	const struct job *jobs;
	size_t count;
	long passes;
	pthread_t thread;
};

static _Thread_local char *buffer;
static bool digesting;
static uint64_t digest;

static void observe(const void *bytes, size_t size)
{
	if (digesting && bytes)
		digest = XXH64(bytes, size, digest);
}

static void stat_file(const struct job *job)
{
	struct stat st;

	if (stat(job->path, &st) < 0)
		err(EXIT_FAILURE, "cannot stat '%s'", job->path);
	observe(&st.st_mode, sizeof(st.st_mode));
	observe(&st.st_size, sizeof(st.st_size));
	observe(&st.st_mtim, sizeof(st.st_mtim));
}

static void open_read_close(const struct job *job)
{
	int fd = open(job->path, O_RDONLY);
	ssize_t size;

	if (fd < 0 || (size = read(fd, buffer, FILE_MAX)) < 0 || close(fd) < 0)
		err(EXIT_FAILURE, "cannot read '%s'", job->path);
	observe(buffer, size);
}

static int open_and_measure(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		err(EXIT_FAILURE, "cannot open '%s'", path);
	if (st.st_size > FILE_MAX)
		errx(EXIT_FAILURE, "cannot read '%s': larger than the buffer", path);
	*size = st.st_size;
	return fd;
}

static void open_fstat_read_close(const struct job *job)
{
	size_t size;
	int fd = open_and_measure(job->path, &size);

	if (read(fd, buffer, size) != (ssize_t)size || close(fd) < 0)
		err(EXIT_FAILURE, "cannot read all of '%s'", job->path);
	observe(buffer, size);
}

/* Private and writable, as torchvision maps a JPEG. */
static void open_mmap_read(const struct job *job)
{
	size_t size;
	int fd = open_and_measure(job->path, &size);
	void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	if (map == MAP_FAILED || close(fd) < 0)
		err(EXIT_FAILURE, "cannot map '%s'", job->path);
	observe(memcpy(buffer, map, size), size);
	munmap(map, size);
}

static void fopen_fread(const struct job *job)
{
	FILE *stream = fopen(job->path, "rb");
	size_t size;

	if (!stream)
		err(EXIT_FAILURE, "cannot open '%s'", job->path);
	size = fread(buffer, 1, FILE_MAX, stream);
	if (ferror(stream) || fclose(stream) != 0)
		err(EXIT_FAILURE, "cannot read '%s'", job->path);
	observe(buffer, size);
}

static void bare_pread(const struct job *job)
{
	if (pread(job->fd, buffer, job->size, job->offset) != (ssize_t)job->size)
		err(EXIT_FAILURE, "cannot read '%s'", job->path);
	observe(buffer, job->size);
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
		{ "mmap", open_mmap_read },
		{ "stdio", fopen_fread },
		{ "pread", bare_pread },
	};

	for (size_t i = 0; i < sizeof(works) / sizeof(*works); i++)
		if (strcmp(works[i].name, name) == 0)
			return works[i].work;
	errx(2, "unknown work '%s'", name);
}

/* For a bare pread, a line is "OFFSET SIZE PACK". Each pack is opened once, beforehand. */
static void place_in_pack(struct job *jobs, size_t number)
{
	struct job *job = &jobs[number];
	char *rest;

	job->offset = strtol(job->path, &rest, 10);
	job->size = strtoul(rest, &rest, 10);
	job->path = rest + 1;
	for (size_t i = 0; i < number && !job->fd; i++)
		if (strcmp(jobs[i].path, job->path) == 0)
			job->fd = jobs[i].fd;
	if (!job->fd && (job->fd = open(job->path, O_RDONLY)) < 0)
		err(EXIT_FAILURE, "cannot open '%s'", job->path);
}

/* One for each line of standard input. They last as long as the process. */
static struct job *read_jobs(bool in_packs, size_t *count)
{
	static struct job *jobs;
	char **lines = bench_read_lines(count);

	jobs = calloc(*count, sizeof(*jobs));
	if (!jobs)
		err(EXIT_FAILURE, "cannot hold the paths");
	for (size_t i = 0; i < *count; i++) {
		jobs[i].path = lines[i];
		if (in_packs)
			place_in_pack(jobs, i);
	}
	return jobs;
}

static void *run_worker(void *arg)
{
	const struct worker *worker = arg;

	buffer = aligned_alloc(getpagesize(), FILE_MAX);
	if (!buffer)
		err(EXIT_FAILURE, "cannot make a buffer");
	for (long pass = 0; pass < worker->passes; pass++)
		for (size_t i = 0; i < worker->count; i++)
			worker->work(&worker->jobs[i]);
	free(buffer);
	return NULL;
}

static void run_threads(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if ((errno = pthread_create(&workers[i].thread, NULL, run_worker, &workers[i])))
			err(EXIT_FAILURE, "cannot start a thread");
	for (size_t i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
}

static void run_processes(struct worker *workers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (bench_fork() == 0) {
			run_worker(&workers[i]);
			_exit(EXIT_SUCCESS);
		}
	}
	bench_await_children();
}

static void run_shared(const struct worker *all, const char *kind, size_t count)
{
	struct worker workers[WORKERS_MAX];

	if (count < 1 || count > WORKERS_MAX)
		errx(2, "there can be 1 to %d workers", WORKERS_MAX);
	for (size_t i = 0; i < count; i++) {
		const size_t first = all->count * i / count, end = all->count * (i + 1) / count;

		workers[i] =
			(struct worker){ all->work, all->jobs + first, end - first, all->passes };
	}
	if (strcmp(kind, "threads") == 0)
		run_threads(workers, count);
	else if (strcmp(kind, "processes") == 0)
		run_processes(workers, count);
	else
		errx(2, "unknown workers '%s'", kind);
}

int main(int argc, char **argv)
{
	struct worker all = { 0 };
	double start, seconds;

	if (argc != 3 && argc != 5)
		errx(2, "usage: bench_reader WORK PASSES [threads|processes COUNT] < PATHS");
	all.work = find_work(argv[1]);
	all.passes = strtol(argv[2], NULL, 10);
	all.jobs = read_jobs(all.work == bare_pread, &all.count);

	start = bench_now();
	if (argc == 5)
		run_shared(&all, argv[3], strtoul(argv[4], NULL, 10));
	else
		run_worker(&all);
	seconds = bench_now() - start;

	digesting = true;
	all.passes = 1;
	run_worker(&all);
	printf("%.9f %016" PRIx64 "\n", seconds, digest);
	return EXIT_SUCCESS;
}
