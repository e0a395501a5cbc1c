/* Keeps a list of the cache's files that this process has locked, with one descriptor for each. */
#include "shim/fd/cache_lock.h"

#include "shim/base/slab.h"
#include "shim/fd/private_fd.h"

/* This is above the numbers that a child sets up for the program that it is about to start. */
#define VFORK_CHILD_MIN_FD 256

struct cache_lock {
	struct cache_lock *next;
	struct cs_private_fd descriptor;
	unsigned refs;
	dev_t dev;
	ino_t ino;
};

/* The shim's lock guards this list and everything in it. */
static struct cache_lock *locks;

/* Returns the file's entry, or NULL if there is no memory. A new one has no descriptor yet. */
static struct cache_lock *find_or_add(const struct stat *file)
{
	struct cache_lock *lock;

	for (lock = locks; lock; lock = lock->next)
		if (lock->dev == file->st_dev && lock->ino == file->st_ino)
			return lock;
	lock = slab_get(SLAB_CACHE_LOCK, sizeof(*lock));
	if (!lock)
		return NULL;
	*lock = (struct cache_lock){
		.next = locks,
		.dev = file->st_dev,
		.ino = file->st_ino,
	};
	locks = lock;
	return lock;
}

static struct cache_lock *share_or_adopt(int fd)
{
	struct cache_lock *lock = NULL;
	struct stat st;

	if (sys_fstat(fd, &st) == 0)
		lock = find_or_add(&st);
	if (!lock) {
		SYS(close, fd);
		return NULL;
	}
	lock->refs++;
	/* If the process has this file locked already, it needs no second descriptor. */
	if (lock->descriptor.fd) {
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
		/* The child must not change its parent's tables, so it leaves a duplicate open. */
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
	lock->refs--;
	if (lock->refs == 0) {
		while (*link != lock)
			link = &(*link)->next;
		*link = lock->next;
		private_fd_close(&lock->descriptor);
		slab_put(SLAB_CACHE_LOCK, lock);
	}
	critical_unlock();
}
