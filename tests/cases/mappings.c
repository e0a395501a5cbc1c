/* mmap, where a mistake shows a neighbour's bytes. */
#include <sys/mman.h>

#include "tests/cases/cases.h"

static const long sizes[] = { 1,     SMALL,   4095,	 4096,		4097,
			      16384, ALIGNED, 5L * PAGE, 5L * PAGE + 1, ALIGNED_ANYWHERE,
			      LARGE };

static long whole_pages(long size)
{
	return (size + MEMORY_PAGE - 1) / MEMORY_PAGE * MEMORY_PAGE;
}

/* Closes the file at once: a mapping does not need it. */
static char *map_sample(long size, long length, int protection, int flags)
{
	int fd = open_sample(size);
	char *data = MUST(mmap(NULL, length, protection, flags, fd, 0));

	MUST(close(fd));
	return data;
}

/* The kernel does the touching, so that a fault is an error and not a signal. */
static bool faults(const char *address)
{
	int ends[2];
	bool readable;

	MUST(pipe(ends));
	readable = syscall(SYS_write, ends[1], address, 1L) == 1;
	close(ends[0]);
	close(ends[1]);
	return !readable;
}

CASE(a_mapping_holds_the_file_and_then_zeros_to_the_end_of_the_page)
{
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		long length = sizes[i / 2];
		char *data =
			map_sample(length, length, PROT_READ, i % 2 ? MAP_SHARED : MAP_PRIVATE);

		CHECK(holds(data, length, 0, length));
		for (long tail = length; tail < whole_pages(length); tail++)
			CHECK_EQ(data[tail], 0);
		MUST(munmap(data, length));
	}
}

CASE(a_mapping_longer_than_the_file_faults_past_its_last_page)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		long end = whole_pages(sizes[i]);
		char *data = map_sample(sizes[i], 1L << 30, PROT_READ, MAP_SHARED);

		CHECK(holds(data, sizes[i], 0, sizes[i]));
		CHECK(faults(data + end) && faults(data + end + MEMORY_PAGE));
		MUST(munmap(data, 1L << 30));
	}
}

CASE(an_empty_file_has_no_page_to_touch)
{
	CHECK_FAILS(mmap(NULL, 0, PROT_READ, MAP_PRIVATE, open_sample(0), 0), EINVAL);
	CHECK(faults(map_sample(0, MEMORY_PAGE, PROT_READ, MAP_PRIVATE)));
}

CASE(a_mapping_may_start_at_any_page)
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		long last = whole_pages(sizes[i]) - MEMORY_PAGE;
		int fd = open_sample(sizes[i]);
		char *data = MUST(mmap64(NULL, 2L * MEMORY_PAGE, PROT_READ, MAP_PRIVATE, fd, last));

		CHECK(holds(data, sizes[i], last, sizes[i] - last) && faults(data + MEMORY_PAGE));
		CHECK(faults(MUST(
			mmap(NULL, MEMORY_PAGE, PROT_READ, MAP_PRIVATE, fd, last + MEMORY_PAGE))));
		CHECK(faults(MUST(mmap(NULL, MEMORY_PAGE, PROT_READ, MAP_PRIVATE, fd, 1L << 32))));
		CHECK_EQ(offset_of(fd), 0);
	}
}

SIZED_CASE(a_fixed_mapping_replaces_its_range_and_no_more)
{
	const int fixed = MAP_PRIVATE | MAP_FIXED, careful = MAP_PRIVATE | MAP_FIXED_NOREPLACE;
	long length = whole_pages(size) + MEMORY_PAGE;
	int fd = open_sample(size);
	char *area = MUST(mmap(NULL, length + 2L * MEMORY_PAGE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

	memset(area, 'x', length + 2L * MEMORY_PAGE);
	CHECK_FAILS(mmap(area + MEMORY_PAGE, length, PROT_READ, careful, fd, 0), EEXIST);
	CHECK_EQ(area[MEMORY_PAGE], 'x');
	CHECK(mmap(area + MEMORY_PAGE, length, PROT_READ, fixed, fd, 0) == area + MEMORY_PAGE);
	CHECK(holds(area + MEMORY_PAGE, size, 0, size) && faults(area + length));
	CHECK(area[MEMORY_PAGE - 1] == 'x' && area[MEMORY_PAGE + length] == 'x');
}

SIZED_CASE(a_private_write_stays_private)
{
	char *data = map_sample(size, size, PROT_READ | PROT_WRITE, MAP_PRIVATE);

	memset(data, 0, size);
	CHECK(holds(map_sample(size, size, PROT_READ, MAP_SHARED), size, 0, size));
	CHECK(reads_whole(open_sample(size), size));
}

SIZED_CASE(dropped_pages_come_back_from_the_file)
{
	char *data = map_sample(size, size, PROT_READ | PROT_WRITE, MAP_PRIVATE);

	data[0] = 0;
	MUST(madvise(data, size, MADV_DONTNEED));
	CHECK(holds(data, size, 0, size));
}

SIZED_CASE(a_shared_mapping_can_never_be_written)
{
	char *data = map_sample(size, size, PROT_READ, MAP_SHARED);

	CHECK_FAILS(mprotect(data, size, PROT_READ | PROT_WRITE), EACCES);
	CHECK_FAILS(mmap(NULL, size, PROT_WRITE, MAP_SHARED, open_sample(size), 0), EACCES);
}

SIZED_CASE(a_bad_mapping_gets_the_error_of_the_kernel)
{
	int fd = open_sample(size);

	CHECK_FAILS(mmap(NULL, 0, PROT_READ, MAP_PRIVATE, fd, 0), EINVAL);
	CHECK_FAILS(mmap(NULL, MEMORY_PAGE, PROT_READ, MAP_PRIVATE, fd, 1), EINVAL);
	CHECK_FAILS(mmap(NULL, MEMORY_PAGE, PROT_READ, 0, fd, 0), EINVAL);
	CHECK_FAILS(mmap(NULL, MEMORY_PAGE, PROT_READ, MAP_PRIVATE, open_directory("dir"), 0),
		    ENODEV);
}

SIZED_CASE(an_anonymous_mapping_ignores_its_descriptor)
{
	CHECK_EQ(*map_sample(size, MEMORY_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS), 0);
}

CASE(a_mapping_that_grows_never_shows_a_neighbour)
{
	for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
		long end = whole_pages(sizes[i / 2]), longer = end + 4L * MEMORY_PAGE;
		char *data = map_sample(sizes[i / 2], end, PROT_READ, MAP_SHARED);
		char *grown =
			i % 2 ? mremap(data, end, longer, MREMAP_MAYMOVE)
			      : (char *)syscall(SYS_mremap, data, end, longer, MREMAP_MAYMOVE);

		CHECK(grown == MAP_FAILED ? errno == ENOMEM : faults(grown + end));
		CHECK(holds(grown == MAP_FAILED ? data : grown, sizes[i / 2], 0, sizes[i / 2]));
	}
}

CASE(other_memory_can_grow_where_a_file_was_mapped)
{
	char *data = map_sample(ALIGNED, ALIGNED, PROT_READ, MAP_PRIVATE);

	CHECK(mremap(data, ALIGNED, MEMORY_PAGE, 0) == data &&
	      holds(data, ALIGNED, 0, MEMORY_PAGE));
	MUST(munmap(data, MEMORY_PAGE));
	MUST(mmap(data, MEMORY_PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	MUST(mremap(data, MEMORY_PAGE, 64L * MEMORY_PAGE, MREMAP_MAYMOVE));
}
