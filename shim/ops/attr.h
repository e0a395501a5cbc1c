/*
 * The calls that ask about a file: stat, statx and readlink (attr.c), and access (attr_access.c).
 *
 * Each function acts as the system call of its name does, and returns its result or a negative
 * errno. It calls the kernel itself where that is needed, so it never returns SHIM_PASS.
 */
#ifndef SHIM_OPS_ATTR_H
#define SHIM_OPS_ATTR_H

#include <sys/stat.h>

#include "shim/base/shim.h"

long attr_stat(int dirfd, const char *path, struct stat *st, int flags);
long attr_fstat(int fd, struct stat *st);
long attr_statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out);
long attr_access(int dirfd, const char *path, int mode, int flags);
long attr_readlink(int dirfd, const char *path, char *buffer, size_t size);

#endif
