#include "shim/fd/private_fd.h"

#include <sys/param.h>
#include <sys/resource.h>

/* The kernel's table reaches to the highest number in use, and fork copies it. */
#define CEILING_MAX 16384
#define SPARE 2
#define LOWEST 3

static unsigned ceiling(void)
{
	struct rlimit limit = { 0 };

	SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	return MIN(limit.rlim_cur, CEILING_MAX);
}

unsigned own_budget(void)
{
	unsigned share = ceiling() / 4;

	return MIN(MAX(share, 1), OWN_BUDGET_MAX);
}

/* Enters a high-numbered duplicate of `fd`. */
static int place(struct own *own, int fd)
{
	int floor = (int)ceiling() - (int)own_budget() - SPARE, high;
	table_cell *cell;

	while ((high = SYS(fcntl, fd, F_DUPFD_CLOEXEC, MAX(floor, LOWEST))) == -EMFILE &&
	       floor > LOWEST)
		floor /= 2;
	if (high < 0)
		return -EMFILE;
	cell = table_provide(high, true);
	if (!cell) {
		SYS(close, high);
		return -ENOMEM;
	}
	*cell = (uintptr_t)own | TABLE_OWN;
	own->fd = high;
	return 0;
}

static void forget(int fd)
{
	*table_find(fd) = 0;
	SYS(close, fd);
}

int own_adopt(struct own *own, int fd)
{
	int rc = place(own, fd);

	SYS(close, fd);
	return rc;
}

void own_close(struct own *own)
{
	int fd = atomic_exchange(&own->fd, 0);

	if (fd)
		forget(fd);
}

void own_vacate(int fd)
{
	table_cell *cell = table_find(fd);
	struct own *own;

	spare_close(fd);
	if (!cell || !(*cell & TABLE_OWN))
		return;
	own = (struct own *)(*cell & ~(uintptr_t)TABLE_OWN);
	if (place(own, fd) < 0)
		own->fd = 0;
	forget(fd);
}

int own_duplicate(const struct own *own, bool close_on_exec)
{
	for (;;) {
		int fd = own_fd(own);
		int copy = SYS(fcntl, fd, close_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, 0);

		if (own_fd(own) == fd)
			return copy;
		if (copy >= 0)
			SYS(close, copy);
	}
}
