/*
 * many_names COUNT > MANIFEST
 *
 * Writes a manifest of that many files in a random order. Each has a name of 20 bytes; half are in
 * one directory, and the rest in directories of about a thousand.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FILES_PER_DIRECTORY 1000

/* No two numbers give the same result, so no name comes twice. */
static uint64_t scramble(uint64_t x)
{
	for (int round = 0; round < 2; round++)
		x = (x ^ x >> 31) * UINT64_C(0x9e3779b97f4a7c15);
	return x ^ x >> 31;
}

int main(int argc, char **argv)
{
	const uint64_t count = argc == 2 ? strtoull(argv[1], NULL, 10) : 0;
	const uint64_t directories = count / 2 / FILES_PER_DIRECTORY + 1;

	if (count == 0)
		errx(2, "usage: many_names COUNT > MANIFEST");
	puts("path,size");
	for (uint64_t i = 0; i < count; i++) {
		const uint64_t name = scramble(i + 1), chance = scramble(name);

		if (i % 2)
			printf("d%07" PRIu64 "/", chance % directories);
		else
			fputs("half/", stdout);
		printf("%016" PRIx64 ".jpg,%" PRIu64 "\n", name, 1000 + (chance >> 47));
	}
	if (fclose(stdout) != 0)
		err(EXIT_FAILURE, "cannot write the manifest");
	return EXIT_SUCCESS;
}
