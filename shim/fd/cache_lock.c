#include "shim/fd/cache_lock.h"

#include "shim/base/slab.h"
#include "shim/fd/private_fd.h"

/* Above the numbers that a child arranges for the program that it starts. */
#define VFORK_CHILD_MIN_FD 256

struct cache_lock {
	struct cache_lock *next;
	struct cs_private_fd descriptor;
	unsigned refs;
	dev_t dev;
	ino_t ino;
};

static struct cache_lock *locks; /* guarded by the lock, as is all in them */

static struct cache_lock *find_or_add(const struct stat *file)
{
	struct cache_lock *lock;

	for (lock = locks; lock; lock = lock->next)
		if (lock->dev == file->st_dev && lock->ino == file->st_ino)
			return lock;
	lock = slab_get(SLAB_CACHE_LOCK, sizeof(*lock));
	if (lock) {
		*lock = (struct cache_lock){ .next = locks,
					     .dev = file->st_dev,
					     .ino = file->st_ino };
		locks = lock;
	}
	return lock;
}

static struct cache_lock *share_or_adopt(int fd)
{
	struct stat st;
	struct cache_lock *lock = sys_fstat(fd, &st) == 0 ? find_or_add(&st) : NULL;

	if (lock)
		lock->refs++;
	if (!lock || lock->descriptor.fd) {
		SYS(close, fd);
		return lock;
	}
	if (private_fd_adopt(&lock->descriptor, fd) == 0)
		return lock;
	cache_lock_release(lock);
	return NULL;
}

struct cache_lock *cache_lock_adopt(int fd)
{
	struct cache_lock *lock;

	if (fd < 0)
		return NULL;
	if (critical_in_vfork_child()) {
		SYS(fcntl, fd, F_DUPFD_CLOEXEC, VFORK_CHILD_MIN_FD);
		SYS(close, fd);
		return NULL;
	}
	critical_lock();
	lock = share_or_adopt(fd);
	critical_unlock();
	return lock;
}

void cache_lock_release(struct cache_lock *lock)
{
	struct cache_lock **link = &locks;

	if (!lock)
		return;
	critical_lock();
	if (--lock->refs == 0) {
		while (*link != lock)
			link = &(*link)->next;
		*link = lock->next;
		private_fd_close(&lock->descriptor);
		slab_put(SLAB_CACHE_LOCK, lock);
	}
	critical_unlock();
}
