/*
 * File operations that the store is built from. Private to cachestore/.
 *
 * Errors: 0 or a negative errno. Nothing here calls malloc, so the shim can use it anywhere.
 */
#ifndef CACHESTORE_HOST_BASE_IO_H
#define CACHESTORE_HOST_BASE_IO_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "cachestore/host/base/path.h"

/* Returns a close-on-exec descriptor. A file that it creates is private to the user. */
int cs_open(const char *path, int flags);
/* -EBADMSG: the file ends first. */
int cs_read_at(int fd, void *data, size_t length, uint64_t offset);
int cs_write_at(int fd, const void *data, size_t length, uint64_t offset);
/* Closes `fd`, after a sync unless `rc` is an error. Returns the first error. */
int cs_sync_close(int fd, int rc);

/* Maps a file of exactly `length` bytes, shared. -EBADMSG: it has another size. */
int cs_map(void **out, const char *path, size_t length, int prot);

/*
 * Durably makes `path` a file of `size` allocated bytes that starts with `data`. Others see all of
 * it or none. `flags` is 0 or RENAME_NOREPLACE.
 */
int cs_install(const char *path, const void *data, size_t length, size_t size, unsigned flags);
/* Makes the new file `fd`, which is or will be at `path`, as widely readable as its directory. */
int cs_permissions_like_parent(int fd, const char *path);

/* Renames, then syncs the directory of `to`. */
int cs_rename(const char *from, const char *to, unsigned flags);
int cs_sync_parent(const char *path);

/* Succeeds if the directory exists. */
int cs_mkdir(const char *path);
/* Calls `visit` for each name but "." and "..", until it returns other than 0. */
int cs_each_name(const char *dir, int (*visit)(const char *name, void *arg), void *arg);
/* Takes a flock, through interruptions. */
int cs_flock(int fd, int operation);
/* Returns a descriptor that has one. */
int cs_open_locked(const char *path, int flags, int operation);
/* Takes or drops (F_RDLCK, F_UNLCK) a shared lock on a range, which lasts as a flock does. */
int cs_lock_range(int fd, short type, uint64_t start, uint64_t length);

/* Nanoseconds since 1970. */
uint64_t cs_nanoseconds(struct timespec time);
uint64_t cs_now(void);

#endif
