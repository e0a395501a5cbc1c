/*
 * The calls that change names or attributes.
 *
 * Each function acts as the system call of its name does, or the one in its comment, and returns
 * its result or a negative errno. It calls the kernel itself, so it never returns SHIM_PASS.
 */
#ifndef SHIM_OPS_CHANGE_H
#define SHIM_OPS_CHANGE_H

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <utime.h>

#include "shim/base/shim.h"

long change_mkdir(int dirfd, const char *path, mode_t mode);
long change_mknod(int dirfd, const char *path, mode_t mode, dev_t device);
long change_symlink(const char *target, int dirfd, const char *path);
long change_link(int from_dirfd, const char *from, int to_dirfd, const char *to, int flags);
long change_unlink(int dirfd, const char *path, int flags);
long change_rename(int from_dirfd, const char *from, int to_dirfd, const char *to, unsigned flags);
long change_truncate(const char *path, off_t length);

/* As fchmodat and fchmod. */
long change_chmod(int dirfd, const char *path, mode_t mode, int flags);
long change_fchmod(int fd, mode_t mode);

/* As fchownat and fchown. */
long change_chown(int dirfd, const char *path, uid_t user, gid_t group, int flags);
long change_fchown(int fd, uid_t user, gid_t group);

/* As the utimensat system call, for which a NULL path means `dirfd` itself. */
long change_utimens(int dirfd, const char *path, const struct timespec times[2], int flags);
/* The same with times in microseconds, for utimes and its relatives. */
long change_utimes(int dirfd, const char *path, const struct timeval times[2], int flags);
/* As utime. */
long change_utime(const char *path, const struct utimbuf *times);

/* As bind, which is here because binding a Unix socket makes a name. */
long change_bind(int fd, const struct sockaddr *address, socklen_t length);

#endif
