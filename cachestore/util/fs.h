/*
 * File operations that only the tools need, on top of those in cachestore/host/base/io.h.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_UTIL_FS_H
#define CACHESTORE_UTIL_FS_H

#include "cachestore/host/base/io.h"

/*
 * Writes the new end of a file. It sets the size first, since XFS answers a write past the end by
 * taking up to twice the room, which no budget allows for.
 */
int cs_append_at(int fd, const void *data, size_t length, uint64_t offset);

/* Makes the directories above `dir`. They are the user's, so they get the usual mode. */
int cs_mkdir_parents(const char *dir);

/* Removes a file or a tree. Succeeds if there is none. */
int cs_remove(const char *path);

/* The length of a lock that someone else has taken in the range with cs_lock_range(), or 0. */
uint64_t cs_locked_range(int fd, uint64_t start, uint64_t length);

#endif
