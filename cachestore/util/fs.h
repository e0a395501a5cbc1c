/*
 * File operations that only the tools need, on top of those in cachestore/host/base/io.h.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_UTIL_FS_H
#define CACHESTORE_UTIL_FS_H

#include "cachestore/host/base/io.h"

/*
 * Writes `data` at `offset`, and makes the file end there. It sets the size before it writes,
 * because XFS meets a write past the end of a file by allocating up to twice the space, and no
 * quota allows for that.
 */
int cs_append_at(int fd, const void *data, size_t length, uint64_t offset);

/*
 * Creates the directories above `dir`, but not `dir` itself. They belong to the user and not to the
 * cache, so the umask decides their mode.
 */
int cs_mkdir_parents(const char *dir);

/* Removes a file, or a directory with everything in it. A missing path is not an error. */
int cs_remove(const char *path);

/*
 * Looks for a lock that was taken in the range with cs_lock_range(), through another open of the
 * file than `fd`. Returns the whole length of one such lock, or 0 if it finds none.
 */
uint64_t cs_locked_range(int fd, uint64_t start, uint64_t length);

#endif
