/*
 * bench_accelerators COUNT STEPS BATCH STEP_SECONDS < PATHS
 *
 * Simulates accelerators, a process each, in the manner of MLPerf Storage. For each step one waits
 * for a batch of files and then sleeps, while its threads read up to two batches ahead. They take
 * the paths in turn, and start over if those run out. Prints the mean share of the time that they
 * were not waiting, from the arrival of the first batch.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/bench/bench.h"

#define READERS 4
#define BATCHES_AHEAD 2
#define FILE_MAX (1 << 20)

static struct {
	char **paths;
	size_t path_count;
	long steps, batch;
	double step_seconds;
} plan;

static struct {
	size_t first; /* its share of the paths starts here */
	atomic_long taken;
	sem_t room, ready;
} self;

static void read_file(const char *path, char *buffer)
{
	const int fd = open(path, O_RDONLY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || read(fd, buffer, FILE_MAX) != st.st_size ||
	    close(fd) < 0)
		err(EXIT_FAILURE, "cannot read all of '%s'", path);
}

static void *read_ahead(void *unused)
{
	char *buffer = malloc(FILE_MAX);

	for (long number; (number = self.taken++) < plan.steps * plan.batch;) {
		sem_wait(&self.room);
		read_file(plan.paths[(self.first + number) % plan.path_count], buffer);
		sem_post(&self.ready);
	}
	free(buffer);
	return unused;
}

static double train(void)
{
	double start = 0;
	pthread_t thread;

	sem_init(&self.room, 0, BATCHES_AHEAD * plan.batch);
	sem_init(&self.ready, 0, 0);
	for (int i = 0; i < READERS; i++)
		if ((errno = pthread_create(&thread, NULL, read_ahead, NULL)))
			err(EXIT_FAILURE, "cannot start a thread");
	for (long step = 0; step < plan.steps; step++) {
		for (long i = 0; i < plan.batch; i++)
			sem_wait(&self.ready);
		start = step == 0 ? bench_now() : start;
		for (long i = 0; i < plan.batch; i++)
			sem_post(&self.room);
		usleep((useconds_t)(plan.step_seconds * 1e6));
	}
	return (double)plan.steps * plan.step_seconds / (bench_now() - start);
}

int main(int argc, char **argv)
{
	const long count = argc == 5 ? strtol(argv[1], NULL, 10) : 0;
	double *shares, sum = 0;

	if (count < 1)
		errx(2, "usage: bench_accelerators COUNT STEPS BATCH STEP_SECONDS < PATHS");
	plan.steps = strtol(argv[2], NULL, 10);
	plan.batch = strtol(argv[3], NULL, 10);
	plan.step_seconds = strtod(argv[4], NULL);
	plan.paths = bench_read_lines(&plan.path_count);
	shares = mmap(NULL, count * sizeof(*shares), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shares == MAP_FAILED)
		err(EXIT_FAILURE, "cannot share memory");

	for (long i = 0; i < count; i++) {
		if (bench_fork() == 0) {
			self.first = i * plan.steps * plan.batch;
			shares[i] = train();
			_exit(EXIT_SUCCESS);
		}
	}
	bench_await_children();
	for (long i = 0; i < count; i++)
		sum += shares[i];
	printf("%.4f\n", sum / (double)count);
	return EXIT_SUCCESS;
}
