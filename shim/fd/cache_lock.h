/*
 * Holds: the shim's shared locks on files of the cache, which tell fills and `gc` that a dataset is
 * in use, pinned, or being written.
 *
 * A hold is one of the shim's own descriptors, so it passes through fork, and ends at exec or exit.
 * A mapping of the file would need no descriptor, but on overlayfs it does not keep the lock. All
 * of a process's holds on one file share one descriptor.
 */
#ifndef SHIM_FD_CACHE_LOCK_H
#define SHIM_FD_CACHE_LOCK_H

struct cache_lock;

/*
 * Takes over `fd`, which has a shared lock, or is an error. NULL if there is nothing to release:
 * either the lock could not be kept, or this is a vfork child, which keeps it until it execs.
 */
struct cache_lock *cache_lock_adopt(int fd);
/* Accepts NULL. */
void cache_lock_release(struct cache_lock *lock);

#endif
