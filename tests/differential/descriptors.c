/* Steps that copy, close, control and lock descriptors. */
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include "tests/differential/steps.h"

#define AARCH64_LARGEFILE 0400000

static void duplicate(void)
{
	int fd = choose_fd(WANT_ANY), number = choose_number(), flags = sometimes(2, O_CLOEXEC);

	SHOW(number);
	SHOW_FLAGS(flags);
	step_keep(ONE_OF(WAY(dup(fd)), WAY(dup2(fd, number)), WAY(dup3(fd, number, flags)),
			 WAY(fcntl(fd, F_DUPFD, number)), WAY(fcntl64(fd, F_DUPFD_CLOEXEC, number)),
			 WAY(syscall(SYS_dup, fd)), WAY(syscall(SYS_dup3, fd, number, flags)),
			 WAY(syscall(SYS_fcntl, fd, F_DUPFD, number))));
}

static void close_one(void)
{
	int fd = choose_fd(WANT_ANY);

	ONE_OF(WAY(close(fd)), WAY(close(fd)), WAY(syscall(SYS_close, fd)));
}

/* An open-ended range takes in the shim's own descriptors. */
static void close_many(void)
{
	unsigned first = 3 + random_below(FD_LIMIT);
	unsigned last = one_in(3) ? ~0U : first + random_below(6) - 1;
	int flags = sometimes(3, CLOSE_RANGE_CLOEXEC);

	SHOW(first);
	SHOW(last);
	SHOW_FLAGS(flags);
	ONE_OF(WAY(close_range(first, last, flags)),
	       WAY(syscall(SYS_close_range, first, last, flags)),
	       WAY((closefrom(first), library(0))));
}

static void control(void)
{
	int fd = choose_fd(WANT_ANY), flags = sometimes(2, O_NONBLOCK) | sometimes(4, O_APPEND);
	struct statfs fs;

	/* A forked child has its own copy of this hint. */
	if (setup.in_child && fcntl(fd, F_GETFL) >= 0)
		flags |= fcntl(fd, F_GETFL) & O_NOATIME;
	SHOW_FLAGS(flags);
	ONE_OF(WAY(fcntl(fd, F_SETFD, FD_CLOEXEC)), WAY(fcntl(fd, F_SETFD, 0)),
	       WAY(fcntl(fd, F_SETFL, flags)), WAY(ioctl(fd, FIOCLEX)), WAY(ioctl(fd, FIONCLEX)),
	       WAY(ioctl(fd, FIONBIO, &flags)), WAY(isatty(fd)), WAY(fstatfs(fd, &fs)),
	       WAY(posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL)), WAY(readahead(fd, 0, 4096)));
	CALL(fcntl(fd, F_GETFD));
	/* The emulator adds O_LARGEFILE even beside O_PATH, where the kernel does not. */
	CALL(fcntl64(fd, F_GETFL) | (setup.emulated ? AARCH64_LARGEFILE : 0));
}

static void lock_file(void)
{
	int fd = choose_fd(WANT_ANY), operation = PICK(LOCK_SH, LOCK_EX, LOCK_UN) | LOCK_NB;

	/* In an immutable dataset, a lock on a cached file is not the one on the source's file. */
	if (setup.immutable)
		return;
	SHOW(operation);
	CALL(flock(fd, operation));
}

static void lock_range(void)
{
	int fd = choose_fd(WANT_FILE);
	struct flock lock = {
		.l_type = PICK(F_RDLCK, F_WRLCK),
		.l_start = random_below(10),
		.l_len = random_below(10),
	};

	if (one_in(2)) {
		SHOW(lock.l_type);
		ONE_OF(WAY(fcntl(fd, F_GETLK, &lock)), WAY(fcntl64(fd, F_OFD_GETLK, &lock)));
		/* Such locks need not be seen in a mapped or immutable dataset. */
		if (!setup.mapped && !setup.immutable)
			trace("  %s", lock.l_type == F_UNLCK ? "free" : "held");
		return;
	}
	if (one_in(4))
		lock.l_type = F_UNLCK;
	SHOW(lock.l_type);
	if (one_in(2)) {
		CALL(fcntl64(fd, F_OFD_SETLK, &lock));
		return;
	}
	/* The shim would keep it through the close of another descriptor of the file. */
	CALL(fcntl(fd, F_SETLK, &lock));
	lock.l_type = F_UNLCK;
	CALL(fcntl(fd, F_SETLK, &lock));
}

const struct step descriptor_steps[] = {
	{ 16, duplicate },
	{ 36, close_one },
	{ 2, close_many },
	{ 12, control },
	{ 8, lock_file, PARENT_ONLY },
	{ 4, lock_range, PARENT_ONLY },
	{ 0 },
};
