/* Descriptor numbers: who gets which, and what survives a program that closes or replaces them. */
#include <sys/resource.h>

#include "tests/cases/cases.h"

#define FIRST_FREE 3

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	MUST(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = count;
	MUST(setrlimit(RLIMIT_NOFILE, &limit));
}

/* Lists the open numbers from `first` up, the shim's among them. Returns how many. */
static size_t open_numbers(int numbers[static 64], int first)
{
	DIR *dir = MUST(opendir("/proc/self/fd"));
	size_t count = 0;

	for (const struct dirent *entry; (entry = readdir(dir)) && count < 64;) {
		int fd = strtol(entry->d_name, NULL, 10);

		if (fd >= first && fd != dirfd(dir))
			numbers[count++] = fd;
	}
	MUST(closedir(dir));
	return count;
}

static void by_closefrom(int first)
{
	closefrom(first);
}

static void by_close_range(int first)
{
	MUST(close_range(first, ~0U, 0));
}

static void by_syscall(int first)
{
	MUST(syscall(SYS_close_range, first, ~0U, 0));
}

static void by_closing_each(int first)
{
	int numbers[64];

	for (size_t count = open_numbers(numbers, first); count > 0; count--)
		close(numbers[count - 1]);
}

static void by_dup2(int first)
{
	int numbers[64];
	size_t count = open_numbers(numbers, first);
	int zeros = MUST(open("/dev/zero", O_RDONLY));

	for (size_t i = 0; i < count; i++)
		CHECK_EQ(dup2(zeros, numbers[i]), numbers[i]);
	for (size_t i = 0; i < count; i++)
		CHECK(same_file(fstat_of(numbers[i]), fstat_of(zeros)));
	MUST(close(zeros));
}

/* Sweeps away every descriptor above a half-read one, in each way in turn, and reads on. */
static void read_on_through_sweeps(long size)
{
	static void (*const sweeps[])(int) = { by_closefrom, by_close_range, by_syscall,
					       by_closing_each, by_dup2 };
	int kept = open_sample(size);

	for (long i = 0; i < (long)COUNT(sweeps); i++) {
		int swept = open_sample(size);
		char byte = 0;

		CHECK(reads(swept, size, 0, 10));
		sweeps[i](kept + 1);
		CHECK(read(swept, &byte, 1) < 0 ? errno == EBADF : byte == 0);
		CHECK(reads(kept, size, i * 100, 100));
		CHECK(reads_whole(open_sample(4097), 4097));
		CHECK_TEXT(names_in(opendir(at("empty"))), ". ..");
	}
}

SIZED_CASE(a_file_reads_on_after_every_other_number_is_closed_or_replaced)
{
	read_on_through_sweeps(size);
}

SIZED_CASE(a_file_reads_on_through_the_same_with_only_24_descriptors)
{
	limit_descriptors(24);
	read_on_through_sweeps(size);
}

CASE(a_limit_that_is_lowered_later_does_not_stop_reads)
{
	int fd = open_sample(SMALL);

	CHECK(reads(fd, SMALL, 0, 10));
	limit_descriptors(24);
	CHECK(reads(fd, SMALL, 10, 10));
	CHECK(reads_whole(open_sample(ALIGNED), ALIGNED));
}

SIZED_CASE(running_out_of_descriptors_is_emfile_and_passes)
{
	int fds[24], count = 0;

	limit_descriptors(COUNT(fds));
	while ((fds[count] = open(sample(size), O_RDONLY)) >= 0)
		count++;
	CHECK_EQ(errno, EMFILE);
	CHECK(count >= 12);
	CHECK_EQ(stat_of(sample(size)).st_size, size);
	while (count > 0)
		CHECK(reads(fds[--count], size, 0, 100) && close(fds[count]) == 0);
	CHECK(reads_whole(open_sample(size), size));
}

SIZED_CASE(close_range_can_merely_mark_descriptors)
{
	int fd = open_sample(size);

	MUST(close_range(FIRST_FREE, ~0U, CLOSE_RANGE_CLOEXEC));
	CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
	CHECK(reads_whole(fd, size));
}

static void check_pipe_gets_the_number(int fd)
{
	char got[8] = "";
	int ends[2];

	MUST(pipe(ends));
	CHECK_EQ(ends[0], fd);
	CHECK_EQ(write(ends[1], "pipe", 4), 4);
	CHECK_EQ(read(fd, got, sizeof(got) - 1), 4);
	CHECK_TEXT(got, "pipe");
	CHECK(S_ISFIFO(fstat_of(fd).st_mode));
	MUST(close(ends[0]));
	MUST(close(ends[1]));
}

SIZED_CASE(a_number_that_is_reused_for_a_pipe_serves_the_pipe)
{
	MUST(close(open_sample(size)));
	check_pipe_gets_the_number(FIRST_FREE);
	MUST(syscall(SYS_close, open_sample(size)));
	check_pipe_gets_the_number(FIRST_FREE);
	MUST(fclose(MUST(fopen(sample(size), "r"))));
	check_pipe_gets_the_number(FIRST_FREE);
	MUST(fclose(MUST(fdopen(open_sample(size), "r"))));
	check_pipe_gets_the_number(FIRST_FREE);
	MUST(closedir(MUST(opendir(root))));
	check_pipe_gets_the_number(FIRST_FREE);
}

SIZED_CASE(a_number_that_glibc_closes_by_itself_serves_its_next_owner)
{
	FILE *stream = MUST(fopen("/dev/null", "r"));

	CHECK_EQ(dup2(open_sample(size), fileno(stream)), FIRST_FREE);
	MUST(fclose(stream));
	check_pipe_gets_the_number(FIRST_FREE);
}

SIZED_CASE(a_closed_number_acts_closed)
{
	int fd = open_sample(size);
	struct stat st;
	char byte;

	MUST(close(fd));
	CHECK_FAILS(read(fd, &byte, 1), EBADF);
	CHECK_FAILS(fstat(fd, &st), EBADF);
	CHECK_FAILS(fstatat(fd, "", &st, AT_EMPTY_PATH), EBADF);
	CHECK_FAILS(openat(fd, "status", O_RDONLY), EBADF);
	CHECK_FAILS(fchdir(fd), EBADF);
	CHECK_FAILS(fcntl(fd, F_GETFD), EBADF);
	CHECK_FAILS(dup(fd), EBADF);
	CHECK_FAILS(dup2(fd, 40), EBADF);
	CHECK_FAILS(close(fd), EBADF);
}

SIZED_CASE(open_returns_the_lowest_free_number)
{
	for (int fd = FIRST_FREE; fd < 10; fd++)
		CHECK_EQ(open_sample(size), fd);
	MUST(close(4));
	MUST(close(8));
	MUST(close(6));
	CHECK_EQ(open("/dev/null", O_RDONLY), 4);
	CHECK_EQ(open_sample(size), 6);
	CHECK_EQ(dup(STDERR_FILENO), 8);
	CHECK_EQ(open_directory("dir"), 10);
}

SIZED_CASE(a_reused_number_does_not_inherit_close_on_exec)
{
	for (int i = 0; i < 4; i++) {
		int fd = MUST(open(sample(size), i % 2 ? O_RDONLY : O_RDONLY | O_CLOEXEC));

		CHECK_EQ(fcntl(fd, F_GETFD), i % 2 ? 0 : FD_CLOEXEC);
		MUST(close(fd));
	}
}

/* What each of a few numbers should refer to. */
#define NUMBERS 32
#define STEPS 20000

struct description {
	long size, offset;
};

static struct description *model[NUMBERS];

static int lowest_free(int from)
{
	while (from < NUMBERS && model[from])
		from++;
	return from;
}

static int any_number(void)
{
	return FIRST_FREE + random() % (NUMBERS - FIRST_FREE);
}

static void step_open(struct description *fresh)
{
	static const long sizes[] = { SMALL, 4097, ALIGNED, LARGE };
	int fd = lowest_free(FIRST_FREE);

	if (fd == NUMBERS)
		return;
	fresh->size = sizes[random() % COUNT(sizes)];
	CHECK_EQ(open_sample(fresh->size), fd);
	model[fd] = fresh;
}

static void step_duplicate(int fd)
{
	int to = any_number();

	switch (random() % 4) {
	case 0:
		CHECK_EQ(dup2(fd, to), to);
		break;
	case 1:
		CHECK_EQ(dup3(fd, to, O_CLOEXEC), to == fd ? -1 : to);
		break;
	case 2:
		if (lowest_free(to) == NUMBERS)
			return;
		CHECK_EQ(fcntl(fd, F_DUPFD, to), lowest_free(to));
		to = lowest_free(to);
		break;
	default:
		if ((to = lowest_free(FIRST_FREE)) == NUMBERS)
			return;
		CHECK_EQ(dup(fd), to);
	}
	model[to] = model[fd];
}

static void step_use(int fd)
{
	struct description *file = model[fd];
	long length = random() % 100;

	if (random() % 4 == 0 || file->offset + length > file->size) {
		file->offset = random() % (file->size - length);
		CHECK_EQ(lseek(fd, file->offset, SEEK_SET), file->offset);
	}
	CHECK(reads(fd, file->size, file->offset, length));
	file->offset += length;
}

CASE(random_duplicates_closes_reads_and_seeks_follow_a_model)
{
	static struct description descriptions[STEPS];

	srandom(1);
	for (int step = 0; step < STEPS; step++) {
		int fd = any_number(), choice = random() % 4;

		if (choice == 0) {
			CHECK_EQ(close(fd), model[fd] ? 0 : -1);
			model[fd] = NULL;
		} else if (!model[fd]) {
			if (choice == 1)
				step_open(&descriptions[step]);
		} else if (choice == 1) {
			step_duplicate(fd);
		} else {
			step_use(fd);
		}
	}
}

CASE(ten_thousand_files_can_be_open_at_once)
{
	static int fds[10000];

	limit_descriptors(COUNT(fds) + 200);
	for (size_t i = 0; i < COUNT(fds); i++)
		fds[i] = MUST(open(at(text("many/%zu", i % MANY)), O_RDONLY));
	for (size_t i = 0; i < COUNT(fds); i++)
		CHECK(reads_whole(fds[i], i % MANY));
}

CASE(closed_files_leave_few_descriptors_behind)
{
	int numbers[64];

	for (int i = 0; i < MANY; i++)
		MUST(fclose(MUST(fopen(at(text("many/%d", i)), "r"))));
	CHECK(open_numbers(numbers, FIRST_FREE) < 16);
	CHECK_TEXT(output_of("ls /proc/self/fd"), "0\n1\n2\n3\n");
}

CASE(errno_is_untouched_by_calls_that_succeed)
{
	const char *paths[] = { at("links/chain"), text("%s2/note", root),
				at("links/absolute-out") };
	struct stat st;
	char byte;

	for (size_t i = 0; i < COUNT(paths); i++) {
		int fd;

		errno = EDOM;
		CHECK(stat(paths[i], &st) == 0 && errno == EDOM);
		CHECK(access(paths[i], R_OK) == 0 && errno == EDOM);
		CHECK((fd = open(paths[i], O_RDONLY)) >= 0 && errno == EDOM);
		CHECK(read(fd, &byte, 1) == 1 && errno == EDOM);
		CHECK(fstat(fd, &st) == 0 && errno == EDOM);
		CHECK(close(dup(fd)) == 0 && close(fd) == 0 && errno == EDOM);
		CHECK(fclose(MUST(fopen(paths[i], "r"))) == 0 && errno == EDOM);
	}
}
