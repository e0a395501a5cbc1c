/*
 * Keeps the shim's descriptors just below the process's limit. The kernel gives the program the
 * lowest free number, so the program gets the same numbers as it would without the shim.
 */
#include "shim/fd/private_fd.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "shim/fd/fd_cache.h"

/*
 * Private descriptors start below this number even if the limit is higher. The kernel's table
 * reaches to the highest number in use, and each fork copies it.
 */
#define CEILING_MAX 16384
/* Open packs may take one in this many of the numbers below the ceiling. */
#define BUDGET_DIVISOR 4
/* This many numbers are set aside beyond the budget, for descriptors that are not packs. */
#define EXTRA_NUMBERS 2
/* A private descriptor never takes the number of stdin, stdout or stderr. */
#define LOWEST_NUMBER 3

static unsigned ceiling(void)
{
	struct rlimit limit = { 0 };

	SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	return MIN(limit.rlim_cur, CEILING_MAX);
}

unsigned private_fd_budget(void)
{
	const unsigned budget = ceiling() / BUDGET_DIVISOR;

	return MIN(MAX(budget, 1), PRIVATE_FD_BUDGET_MAX);
}

/* Duplicates `fd` near the ceiling. If every number there is taken, it tries ever lower ones. */
static int duplicate_high(int fd)
{
	int start = (int)ceiling() - (int)private_fd_budget() - EXTRA_NUMBERS;

	for (;;) {
		const int high = SYS(fcntl, fd, F_DUPFD_CLOEXEC, MAX(start, LOWEST_NUMBER));

		if (high != -EMFILE || start <= LOWEST_NUMBER)
			return high;
		start /= 2;
	}
}

/* Points `descriptor` at a new duplicate of `fd`, and enters that in the descriptor table. */
static int set_to_duplicate(struct cs_private_fd *descriptor, int fd)
{
	const int high = duplicate_high(fd);
	fd_table_cell *cell;

	if (high < 0)
		return -EMFILE;
	cell = fd_table_ensure(high, true);
	if (!cell) {
		SYS(close, high);
		return -ENOMEM;
	}
	*cell = (uintptr_t)descriptor | FD_TABLE_PRIVATE;
	descriptor->fd = high;
	return 0;
}

/* The cell is emptied first, since another thread may get the number as soon as it is closed. */
static void remove_and_close(int fd)
{
	*fd_table_find(fd) = 0;
	SYS(close, fd);
}

int private_fd_adopt(struct cs_private_fd *descriptor, int fd)
{
	const int rc = set_to_duplicate(descriptor, fd);

	SYS(close, fd);
	return rc;
}

void private_fd_close(struct cs_private_fd *descriptor)
{
	int fd = atomic_exchange(&descriptor->fd, 0);

	if (fd)
		remove_and_close(fd);
}

void private_fd_vacate(int fd)
{
	fd_table_cell *cell = fd_table_find(fd);
	struct cs_private_fd *descriptor;

	fd_cache_close(fd);
	if (!cell || !(*cell & FD_TABLE_PRIVATE))
		return;
	descriptor = (struct cs_private_fd *)(*cell & ~(uintptr_t)FD_TABLE_PRIVATE);
	/*
	 * The descriptor changes before its old number closes, so a reader without the lock can
	 * tell.
	 */
	if (set_to_duplicate(descriptor, fd) < 0)
		descriptor->fd = 0;
	remove_and_close(fd);
}

int private_fd_duplicate(const struct cs_private_fd *descriptor, bool close_on_exec)
{
	for (;;) {
		const int fd = cs_private_fd_get(descriptor);
		const int copy = SYS(fcntl, fd, close_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, 0);

		if (cs_private_fd_get(descriptor) == fd)
			return copy;
		/* The descriptor has moved, so the copy may be of one of the program's files. */
		if (copy >= 0)
			SYS(close, copy);
	}
}
