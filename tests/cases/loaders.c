/* What loaders do for every file. test_shim_traces.py checks that none of it makes a copy. */
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "tests/cases/cases.h"

SIZED_CASE(the_calls_of_pillow_succeed)
{
	int fd = MUST(open64(sample(size), O_RDONLY | O_CLOEXEC));

	CHECK(fstat_of(fd).st_size == size && !isatty(fd) && offset_of(fd) == 0);
	CHECK(reads_whole(fd, size));
}

SIZED_CASE(the_calls_of_opencv_succeed)
{
	char header[32];

	for (int pass = 0; pass < 2; pass++) {
		FILE *stream = MUST(fopen(sample(size), "rb"));

		CHECK_EQ(fread(header, 1, sizeof(header), stream), sizeof(header));
		CHECK(holds(header, size, 0, sizeof(header)) && fclose(stream) == 0);
	}
}

SIZED_CASE(the_calls_of_numpy_succeed)
{
	int fd = open_sample(size);
	FILE *stream = MUST(fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "rb"));
	char data[1000];

	MUST(fseek(stream, 128, SEEK_SET));
	CHECK_EQ(fread(data, 1, sizeof(data), stream), sizeof(data));
	CHECK(holds(data, size, 128, sizeof(data)) && fclose(stream) == 0);
	CHECK(lseek(fd, 0, SEEK_SET) == 0 && reads_whole(fd, size));
}

SIZED_CASE(the_calls_of_cxx_streams_succeed)
{
	FILE *stream = MUST(fopen64(sample(size), "rb"));
	int fd = fileno(stream), left;

	CHECK(ioctl(fd, FIONREAD, &left) == 0 && left == size);
	CHECK(lseek64(fd, 10, SEEK_SET) == 10 && reads(fd, size, 10, 100));
	MUST(fclose(stream));
}

SIZED_CASE(the_calls_of_hdf5_succeed)
{
	int fd = open_sample(size);
	char signature[8];

	CHECK(same_file(fstat_of(fd), stat_of(sample(size))));
	MUST(flock(fd, LOCK_SH | LOCK_NB));
	CHECK(pread(fd, signature, 8, 512) == 8 && holds(signature, size, 512, 8));
	MUST(flock(fd, LOCK_UN));
	MUST(close(fd));
}

CASE(the_calls_of_torchvision_io_succeed)
{
	static const long sizes[] = { 16384, ALIGNED, LARGE };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		int fd = open_sample(sizes[i]);
		char *data = MUST(mmap(NULL, sizes[i], PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));

		CHECK_EQ(posix_fadvise(fd, 0, sizes[i], POSIX_FADV_SEQUENTIAL), 0);
		CHECK(close(fd) == 0 && holds(data, sizes[i], 0, sizes[i]));
		MUST(munmap(data, sizes[i]));
	}
}
