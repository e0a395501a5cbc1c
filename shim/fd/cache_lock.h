/*
 * The shared locks that the shim keeps on files of the cache. They tell fills and `larder gc` that
 * a dataset is in use, is pinned, or is being written.
 *
 * A lock is kept by a private descriptor, so a forked child inherits it, and it ends at exec or
 * exit. A mapping of the file would need no descriptor, but on overlayfs it does not keep the lock.
 * All of a process's locks on one file share one descriptor.
 *
 * These calls may overlap. They take the shim's lock themselves.
 */
#ifndef SHIM_FD_CACHE_LOCK_H
#define SHIM_FD_CACHE_LOCK_H

struct cache_lock;

/*
 * Takes over `fd`, on which the caller has taken a shared lock. `fd` may also be a negative errno.
 * It returns NULL if there is nothing to release: either the lock could not be kept, or this is a
 * vfork child, which keeps the lock until it execs.
 */
struct cache_lock *cache_lock_adopt(int fd);
/* Drops a reference, and ends the lock with the last one. It accepts NULL. */
void cache_lock_release(struct cache_lock *lock);

#endif
