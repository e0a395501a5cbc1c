/*
 * A program's locks on dataset files. They are taken on a descriptor of our own, so the bytes still
 * come from the cache.
 *
 * In place it is the source's file, where writers and other nodes see the locks. Once a lock is
 * granted, the file is checked, and if it has changed the program reads on from that descriptor.
 *
 * A dataset that nobody writes has no writer to keep out, and neither has one whose source is gone.
 * There only flock, which readers use among themselves, is real: it locks one byte, chosen by the
 * file's identity, in a run-time file.
 */
#ifndef SHIM_FILE_LOCK_H
#define SHIM_FILE_LOCK_H

#include "shim/file/file.h"

/* As flock and fcntl, or SHIM_PASS. */
long lock_whole(int fd, int operation);
long lock_range(struct file *file, int fd, int command, struct flock *range);
/* For a range lock on a descriptor that is not in the table: SHIM_PASS, or a refusal. */
long lock_range_untracked(int fd);

/* Call before an exec that `fd` will survive, as its locks then must. */
void lock_keep_through_exec(int fd);

#endif
