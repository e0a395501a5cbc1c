/*
 * bench_epoch time|check WORKERS ROOT < NAMES
 *
 * Reads each named file below ROOT once, with new worker processes that take the names in turn.
 * Prints the seconds that took, and a digest of the files that does not depend on their order. The
 * digest is 0 in a timed epoch, so that hashing does not dilute the comparison.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "tests/bench/bench.h"

#define FILE_MAX (1 << 20)

struct epoch {
	const char *root;
	char **names;
	size_t count, workers;
	bool is_checked;
};

static size_t read_file(const char *path, char buffer[FILE_MAX])
{
	const int fd = open(path, O_RDONLY);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		err(EXIT_FAILURE, "cannot open '%s'", path);
	if (st.st_size > FILE_MAX)
		errx(EXIT_FAILURE, "cannot read '%s': larger than the buffer", path);
	if (read(fd, buffer, st.st_size) != st.st_size || close(fd) < 0)
		err(EXIT_FAILURE, "cannot read all of '%s'", path);
	return st.st_size;
}

/* Returns the worker's part of the digest. */
static uint64_t run_worker(const struct epoch *epoch, size_t worker)
{
	/* The buffer has no special alignment, and neither has that of a data loader. */
	char *buffer = malloc(FILE_MAX);
	char path[PATH_MAX];
	char *name = path + snprintf(path, sizeof(path), "%s/", epoch->root);
	uint64_t digest = 0;

	if (!buffer)
		err(EXIT_FAILURE, "cannot make a buffer");
	for (size_t i = worker; i < epoch->count; i += epoch->workers) {
		const size_t length = strlen(epoch->names[i]);
		size_t size;

		if (name + length >= path + sizeof(path))
			errx(2, "the path of '%s' is too long", epoch->names[i]);
		memcpy(name, epoch->names[i], length + 1);
		size = read_file(path, buffer);
		if (epoch->is_checked)
			digest += XXH3_64bits_withSeed(buffer, size, XXH3_64bits(name, length));
	}
	free(buffer);
	return digest;
}

int main(int argc, char **argv)
{
	struct epoch epoch = { .workers = argc == 4 ? strtoul(argv[2], NULL, 10) : 0 };
	_Atomic uint64_t *digest;
	double start;

	if (epoch.workers == 0)
		errx(2, "usage: bench_epoch time|check WORKERS ROOT < NAMES");
	epoch.is_checked = strcmp(argv[1], "check") == 0;
	epoch.root = argv[3];
	epoch.names = bench_read_lines(&epoch.count);
	digest = mmap(NULL, sizeof(*digest), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (digest == MAP_FAILED)
		err(EXIT_FAILURE, "cannot share memory");

	start = bench_now();
	for (size_t worker = 0; worker < epoch.workers; worker++) {
		if (bench_fork() == 0) {
			*digest += run_worker(&epoch, worker);
			_exit(EXIT_SUCCESS);
		}
	}
	bench_await_children();
	printf("%.9f %016" PRIx64 "\n", bench_now() - start, atomic_load(digest));
	return EXIT_SUCCESS;
}
