/*
 * Proxies: real descriptors that stand for something in a mapped dataset. One is on a stand-in or
 * on the dataset's source, and must never be the way for a write to reach that.
 *
 * A program may also open those by their own names, as `rm -r` of the cache does. So a proxy is
 * told by a status flag that means nothing to a reader, cannot be changed, and survives exec.
 */
#ifndef SHIM_DATASET_TAGGED_FD_H
#define SHIM_DATASET_TAGGED_FD_H

#include "cachestore/host/base/sys.h"
#include "shim/dataset/catalog.h"

#define TAGGED_FD_FLAG O_DSYNC

/* The flags for a proxy on a source. O_PATH would drop the mark, so a directory does without it. */
static inline int tagged_fd_flags(int flags)
{
	return (flags & O_DIRECTORY ? flags & ~O_PATH : flags) | TAGGED_FD_FLAG;
}

bool tagged_fd_may_be(int fd);

/* These take the kernel's path for `fd`, in SLAB_TEXT_SIZE bytes, and replace it if they can. */

/* `fd` may be AT_FDCWD. */
bool tagged_fd_decode_stub_dir(int fd, char *path);
bool tagged_fd_decode_source(const struct catalog *catalog, int fd, char *path);

/* The kernel's path for a descriptor or the working directory, even if that has been deleted. */
bool tagged_fd_kernel_path(int fd, char *out);
/* Whether `path` leads to the very directory, in the very mount, that `fd` is open on. */
bool tagged_fd_is_at(int fd, const char *path);
/* Replaces a path in a dataset's source with the one that it is served at. */
bool tagged_fd_map_back(const struct dataset *dataset, char *path);

#endif
