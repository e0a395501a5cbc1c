/*
 * Reads one file in pieces, either all of them in order or some at random. It prints the seconds
 * for each read, and a digest of what the pieces start with.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "bench.h"

#define PIECE_MAX (1 << 20)

static uint64_t read_piece(int fd, size_t size, uint64_t number)
{
	static uint64_t words[PIECE_MAX / sizeof(uint64_t)];

	if (pread(fd, words, size, (off_t)(number * size)) != (ssize_t)size)
		err(EXIT_FAILURE, "cannot read a piece");
	return words[0];
}

int main(int argc, char **argv)
{
	unsigned short seed[3] = { 0 };
	uint64_t digest = 0, pieces, reads;
	double began;
	size_t size;
	int fd;

	if (argc != 3 && argc != 4)
		errx(2, "usage: %s FILE PIECE_SIZE [RANDOM_READS]", argv[0]);
	size = strtoull(argv[2], NULL, 10);
	if (size == 0 || size > PIECE_MAX)
		errx(2, "a piece must have 1 to %d bytes", PIECE_MAX);
	fd = open(argv[1], O_RDONLY);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot open '%s'", argv[1]);
	pieces = lseek(fd, 0, SEEK_END) / size;
	reads = argc == 4 ? strtoull(argv[3], NULL, 10) : pieces;
	if (pieces == 0 || reads == 0)
		errx(2, "there is nothing to read");

	began = bench_now();
	for (uint64_t i = 0; i < reads; i++)
		digest += read_piece(fd, size, argc == 4 ? nrand48(seed) % pieces : i);
	printf("%.12f %" PRIx64 "\n", (bench_now() - began) / (double)reads, digest);
	return 0;
}
