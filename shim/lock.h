/*
 * A program's locks on dataset files. They are taken on a descriptor of our own, so the bytes still
 * come from the cache.
 *
 * In place it is the source's file, where writers and other nodes see the locks. A dataset that
 * nobody writes has none to keep out, so there only flock, which readers use among themselves, is
 * real: it locks one byte, chosen by the file's identity, in a run-time file.
 */
#ifndef SHIM_LOCK_H
#define SHIM_LOCK_H

#include "shim/file.h"

/* As flock and fcntl, or SHIM_PASS. */
long lock_whole(int fd, int operation);
long lock_range(struct file *file, int fd, int command, struct flock *range);

#endif
