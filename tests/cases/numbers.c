/* A number that has been closed, which the shim may keep a placeholder under. */
#include <linux/close_range.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/timerfd.h>

#include "tests/cases/cases.h"

static int closed_number(void)
{
	const int fd = open_sample(SMALL);

	MUST(close(fd));
	return fd;
}

/* `call` is on `fd`, which has only just been closed. */
#define CHECK_REFUSES(call)                                                                        \
	do {                                                                                       \
		const int fd = closed_number();                                                    \
		CHECK_FAILS(call, EBADF);                                                          \
	} while (0)

static int select_on(int fd)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(fd, &set);
	return select(fd + 1, &set, NULL, NULL, &(struct timeval){ 0 });
}

CASE(any_call_may_be_the_first_on_a_closed_number)
{
	struct pollfd polled = { closed_number(), POLLIN };
	struct statfs volume;
	struct stat st;
	char byte;

	CHECK(poll(&polled, 1, 0) == 1 && polled.revents == POLLNVAL);
	CHECK_REFUSES(select_on(fd));
	CHECK_REFUSES(read(fd, &byte, 1));
	CHECK_REFUSES(write(fd, &byte, 1));
	CHECK_REFUSES(lseek(fd, 0, SEEK_SET));
	CHECK_REFUSES(fstat(fd, &st));
	CHECK_REFUSES(fstatat(fd, "", &st, AT_EMPTY_PATH));
	CHECK_REFUSES(fstatat(fd, "status", &st, 0));
	CHECK_REFUSES(fstatfs(fd, &volume));
	CHECK_REFUSES(openat(fd, "status", O_RDONLY));
	CHECK_REFUSES(mkdirat(fd, "new", 0700));
	CHECK_REFUSES(fchownat(fd, "", -1, -1, AT_EMPTY_PATH));
	CHECK_REFUSES(fchdir(fd));
	CHECK_REFUSES(fcntl(fd, F_GETFD));
	CHECK_REFUSES(fcntl(fd, F_GETFL));
	CHECK_REFUSES(dup(fd));
	CHECK_REFUSES(dup2(fd, 40));
	CHECK_REFUSES(dup2(fd, fd));
	CHECK_REFUSES(close(fd));
	CHECK_REFUSES(syscall(SYS_fcntl, fd, F_GETFD));
	CHECK_NULL(fdopen(closed_number(), "r"), EBADF);
	CHECK_NULL(fdopendir(closed_number()), EBADF);
	CHECK_FAILS(lstat(text("/proc/self/fd/%d", closed_number()), &st), ENOENT);
	CHECK_FAILS(readlink(text("/proc/self/fd/%d", closed_number()), &byte, 1), ENOENT);
}

#define CHECK_GETS_THE_NUMBER(call)                                                                \
	do {                                                                                       \
		const int fd = closed_number();                                                    \
		CHECK_EQ(call, fd);                                                                \
	} while (0)

CASE(whatever_makes_a_descriptor_gets_the_closed_number)
{
	char template[] = "tempXXXXXX";
	sigset_t none;
	int ends[2];

	sigemptyset(&none);
	CHECK_GETS_THE_NUMBER(open("/dev/null", O_RDONLY));
	CHECK_GETS_THE_NUMBER(open("/dev/null", O_RDONLY));
	CHECK_GETS_THE_NUMBER(creat("new", 0600));
	CHECK_GETS_THE_NUMBER(open_sample(LARGE));
	CHECK_GETS_THE_NUMBER(open(beside("."), O_RDONLY));
	CHECK_GETS_THE_NUMBER(fileno(MUST(fopen("/dev/null", "r"))));
	CHECK_GETS_THE_NUMBER(dirfd(MUST(opendir("/"))));
	CHECK_GETS_THE_NUMBER(dup(STDERR_FILENO));
	CHECK_GETS_THE_NUMBER(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
	CHECK_GETS_THE_NUMBER(mkstemp(template));
	CHECK_GETS_THE_NUMBER(fileno(MUST(tmpfile())));
	CHECK_GETS_THE_NUMBER(pipe2(ends, 0) ?: ends[0]);
	CHECK_GETS_THE_NUMBER(socket(AF_UNIX, SOCK_STREAM, 0));
	CHECK_GETS_THE_NUMBER(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ?: ends[0]);
	CHECK_GETS_THE_NUMBER(eventfd(0, 0));
	CHECK_GETS_THE_NUMBER(epoll_create(1));
	CHECK_GETS_THE_NUMBER(epoll_create1(0));
	CHECK_GETS_THE_NUMBER(memfd_create("", 0));
	CHECK_GETS_THE_NUMBER(timerfd_create(CLOCK_MONOTONIC, 0));
	CHECK_GETS_THE_NUMBER(signalfd(-1, &none, 0));
	CHECK_GETS_THE_NUMBER(inotify_init());
	CHECK_GETS_THE_NUMBER(syscall(SYS_eventfd2, 0, 0));
}

/* The lower number is closed before the dataset's file, or after it. */
#define CHECK_LOWER_COMES_FIRST(type, make, number, release)                                       \
	for (int order = 0; order < 2; order++) {                                                  \
		type it = MUST(make);                                                              \
		const int lower = (number), fd = open_sample(SMALL);                               \
		CHECK(order == 0 ? (release) == 0 && close(fd) == 0                                \
				 : close(fd) == 0 && (release) == 0);                              \
		CHECK_EQ(open_sample(SMALL), lower);                                               \
		CHECK_EQ(open_sample(SMALL), fd);                                                  \
	}

CASE(open_gets_a_lower_number_however_that_was_closed)
{
	CHECK_LOWER_COMES_FIRST(int, open("/dev/null", O_RDONLY), it, close(it))
	CHECK_LOWER_COMES_FIRST(int, dup(STDERR_FILENO), it, syscall(SYS_close, it))
	CHECK_LOWER_COMES_FIRST(int, dup(STDERR_FILENO), it, close_range(it, it, 0))
	CHECK_LOWER_COMES_FIRST(int, open_sample(SMALL), it, close(it))
	CHECK_LOWER_COMES_FIRST(int, open_sample(LARGE), it, close(it))
	CHECK_LOWER_COMES_FIRST(FILE *, fopen("/dev/null", "r"), fileno(it), fclose(it))
	CHECK_LOWER_COMES_FIRST(DIR *, opendir("/"), dirfd(it), closedir(it))
	CHECK_LOWER_COMES_FIRST(FILE *, popen("true", "r"), fileno(it), pclose(it))
}

static void *close_it(void *fd)
{
	MUST(close(*(int *)fd));
	return NULL;
}

CASE(open_gets_a_number_that_another_thread_closed)
{
	int lower = open_sample(SMALL);
	pthread_t thread;

	closed_number();
	CHECK_EQ(pthread_create(&thread, NULL, close_it, &lower), 0);
	CHECK_EQ(pthread_join(thread, NULL), 0);
	CHECK_EQ(open_sample(SMALL), lower);
}

/* `change` sets close-on-exec on `fd`. */
#define CHECK_IS_FORGOTTEN(change)                                                                 \
	do {                                                                                       \
		const int fd = open_directory("dir");                                              \
		MUST(change);                                                                      \
		CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);                                          \
		MUST(close(fd));                                                                   \
		CHECK_EQ(open_sample(SMALL), fd);                                                  \
		CHECK_EQ(fcntl(fd, F_GETFD), 0);                                                   \
	} while (0)

CASE(a_reused_number_forgets_what_was_set_on_it)
{
	CHECK_IS_FORGOTTEN(fcntl(fd, F_SETFD, FD_CLOEXEC));
	CHECK_IS_FORGOTTEN(ioctl(fd, FIOCLEX));
	CHECK_IS_FORGOTTEN(close_range(fd, fd, CLOSE_RANGE_CLOEXEC));
	CHECK_IS_FORGOTTEN(fdopendir(fd));
}

CASE(a_program_that_is_started_does_not_inherit_a_closed_number)
{
	CHECK_EQ(system(text("test ! -L /proc/self/fd/%d", closed_number())), 0);
}

CASE(closed_numbers_are_free_for_a_program_at_its_limit)
{
	int first = open_sample(SMALL), count = 0;

	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 24, 24 }));
	while (open(sample(SMALL), O_RDONLY) >= 0)
		count++;
	CHECK(errno == EMFILE && count > 8);
	for (int fd = first + 1; fd < first + 4; fd++)
		MUST(close(fd));
	CHECK(holds(MUST(mmap(NULL, SMALL, PROT_READ, MAP_PRIVATE, first, 0)), SMALL, 0, SMALL));
}
