#include "shim/fd/private_fd.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "shim/fd/fd_cache.h"

/* The kernel's table reaches to the highest number in use, and fork copies it. */
#define CEILING_MAX 16384
#define EXTRA_NUMBERS 2
#define LOWEST_NUMBER 3

static unsigned ceiling(void)
{
	struct rlimit limit = { 0 };

	SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	return MIN(limit.rlim_cur, CEILING_MAX);
}

unsigned private_fd_budget(void)
{
	unsigned share = ceiling() / 4;

	return MIN(MAX(share, 1), PRIVATE_FD_BUDGET_MAX);
}

/* Enters a high-numbered duplicate of `fd`. */
static int duplicate_high(struct cs_private_fd *descriptor, int fd)
{
	int floor = (int)ceiling() - (int)private_fd_budget() - EXTRA_NUMBERS, high;
	fd_table_cell *cell;

	while ((high = SYS(fcntl, fd, F_DUPFD_CLOEXEC, MAX(floor, LOWEST_NUMBER))) == -EMFILE &&
	       floor > LOWEST_NUMBER)
		floor /= 2;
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

static void remove_and_close(int fd)
{
	*fd_table_find(fd) = 0;
	SYS(close, fd);
}

int private_fd_adopt(struct cs_private_fd *descriptor, int fd)
{
	int rc = duplicate_high(descriptor, fd);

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
	if (duplicate_high(descriptor, fd) < 0)
		descriptor->fd = 0;
	remove_and_close(fd);
}

int private_fd_duplicate(const struct cs_private_fd *descriptor, bool close_on_exec)
{
	for (;;) {
		int fd = cs_private_fd_get(descriptor);
		int copy = SYS(fcntl, fd, close_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, 0);

		if (cs_private_fd_get(descriptor) == fd)
			return copy;
		if (copy >= 0)
			SYS(close, copy);
	}
}
