/*
 * The program's locks on the files of a dataset: flock, and fcntl's range locks.
 *
 * Errors: the functions that return long return the call's result or a negative errno, or SHIM_PASS
 * if the kernel is to handle the call on the program's own descriptor.
 * Threads: all calls may overlap. They wait for a file lock without holding critical_lock().
 */
#ifndef SHIM_FILE_LOCK_H
#define SHIM_FILE_LOCK_H

#include "shim/file/file.h"

/* As flock. */
long lock_flock(int fd, int operation);

/* As fcntl with one of the commands for range locks, on `file`, which is open as `fd`. */
long lock_range(struct file *file, int fd, int command, struct flock *range);

/*
 * Checks a range lock on a descriptor that is not in the table. Returns -ENOLCK if that is an
 * inherited copy of a dataset's file, and otherwise SHIM_PASS.
 */
long lock_range_untracked(int fd);

/* Call this before an exec that `fd` will survive, so that its locks survive too. */
void lock_keep_through_exec(int fd);

#endif
