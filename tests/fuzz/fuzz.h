/* What the libFuzzer targets share. Each asserts what its parser's header promises. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A file in memory that holds the input. The caller closes it. */
static inline int fuzz_file(const uint8_t *data, size_t size)
{
	const int fd = memfd_create("input", 0);
	const ssize_t written = pwrite(fd, data, size, 0);

	assert(written == (ssize_t)size);
	return fd;
}

#endif
