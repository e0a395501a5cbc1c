#include "shim/fd/cache_lock.h"

#include "shim/base/slab.h"
#include "shim/fd/private_fd.h"

/* Above the numbers that a child arranges for the program that it starts. */
#define VFORK_CHILD_FLOOR 256

struct hold {
	struct hold *next;
	struct own own;
	unsigned refs;
	dev_t dev;
	ino_t ino;
};

static struct hold *holds; /* guarded by the lock, as is all in them */

static struct hold *find_or_add(const struct stat *file)
{
	struct hold *hold;

	for (hold = holds; hold; hold = hold->next)
		if (hold->dev == file->st_dev && hold->ino == file->st_ino)
			return hold;
	hold = pool_get(POOL_HOLD, sizeof(*hold));
	if (hold) {
		*hold = (struct hold){ .next = holds, .dev = file->st_dev, .ino = file->st_ino };
		holds = hold;
	}
	return hold;
}

static struct hold *share_or_adopt(int fd)
{
	struct stat st;
	struct hold *hold = sys_fstat(fd, &st) == 0 ? find_or_add(&st) : NULL;

	if (hold)
		hold->refs++;
	if (!hold || hold->own.fd) {
		SYS(close, fd);
		return hold;
	}
	if (own_adopt(&hold->own, fd) == 0)
		return hold;
	hold_release(hold);
	return NULL;
}

struct hold *hold_take(int fd)
{
	struct hold *hold;

	if (fd < 0)
		return NULL;
	if (guard_in_vfork_child()) {
		SYS(fcntl, fd, F_DUPFD_CLOEXEC, VFORK_CHILD_FLOOR);
		SYS(close, fd);
		return NULL;
	}
	guard_lock();
	hold = share_or_adopt(fd);
	guard_unlock();
	return hold;
}

void hold_release(struct hold *hold)
{
	struct hold **link = &holds;

	if (!hold)
		return;
	guard_lock();
	if (--hold->refs == 0) {
		while (*link != hold)
			link = &(*link)->next;
		*link = hold->next;
		own_close(&hold->own);
		pool_put(POOL_HOLD, hold);
	}
	guard_unlock();
}
