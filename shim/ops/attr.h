/* Questions about a file: its attributes, its permissions, its link. None returns SHIM_PASS. */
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
