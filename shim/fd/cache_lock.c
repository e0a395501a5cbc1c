#include "shim/fd/cache_lock.h"

#include "shim/base/slab.h"
#include "shim/fd/private_fd.h"

/* Above the numbers that a child arranges for the program that it starts. */
#define VFORK_CHILD_FLOOR 256

struct cache_lock {
	struct cache_lock *next;
	struct cs_private_fd own;
	unsigned refs;
	dev_t dev;
	ino_t ino;
};

static struct cache_lock *holds; /* guarded by the lock, as is all in them */

static struct cache_lock *find_or_add(const struct stat *file)
{
	struct cache_lock *hold;

	for (hold = holds; hold; hold = hold->next)
		if (hold->dev == file->st_dev && hold->ino == file->st_ino)
			return hold;
	hold = slab_get(SLAB_HOLD, sizeof(*hold));
	if (hold) {
		*hold = (struct cache_lock){ .next = holds,
					     .dev = file->st_dev,
					     .ino = file->st_ino };
		holds = hold;
	}
	return hold;
}

static struct cache_lock *share_or_adopt(int fd)
{
	struct stat st;
	struct cache_lock *hold = sys_fstat(fd, &st) == 0 ? find_or_add(&st) : NULL;

	if (hold)
		hold->refs++;
	if (!hold || hold->own.fd) {
		SYS(close, fd);
		return hold;
	}
	if (private_fd_adopt(&hold->own, fd) == 0)
		return hold;
	cache_lock_release(hold);
	return NULL;
}

struct cache_lock *cache_lock_adopt(int fd)
{
	struct cache_lock *hold;

	if (fd < 0)
		return NULL;
	if (critical_in_vfork_child()) {
		SYS(fcntl, fd, F_DUPFD_CLOEXEC, VFORK_CHILD_FLOOR);
		SYS(close, fd);
		return NULL;
	}
	critical_lock();
	hold = share_or_adopt(fd);
	critical_unlock();
	return hold;
}

void cache_lock_release(struct cache_lock *hold)
{
	struct cache_lock **link = &holds;

	if (!hold)
		return;
	critical_lock();
	if (--hold->refs == 0) {
		while (*link != hold)
			link = &(*link)->next;
		*link = hold->next;
		private_fd_close(&hold->own);
		slab_put(SLAB_HOLD, hold);
	}
	critical_unlock();
}
