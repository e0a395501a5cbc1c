/*
 * A tagged descriptor is a real descriptor that stands for something in a mapped dataset. It is
 * open on a stub directory or on the dataset's source, and no write may reach either of those
 * through it.
 *
 * A program may also open those files by their own names, as `rm -r` of the cache does. The tag
 * tells the two cases apart. It is a status flag that means nothing to a reader, cannot be changed,
 * and survives exec.
 */
#ifndef SHIM_DATASET_TAGGED_FD_H
#define SHIM_DATASET_TAGGED_FD_H

#include "cachestore/host/base/sys.h"
#include "shim/dataset/catalog.h"

#define TAGGED_FD_FLAG O_DSYNC

/* Returns the flags with which to open a tagged descriptor on the source. */
static inline int tagged_fd_flags(int flags)
{
	/* O_PATH would drop the tag, so a directory is opened for reading instead. */
	if (flags & O_DIRECTORY)
		flags &= ~O_PATH;
	return flags | TAGGED_FD_FLAG;
}

/* Whether `fd` has the tag, or was opened with O_PATH and so cannot have it. */
bool tagged_fd_may_be(int fd);

/*
 * For these two, `path` is a text buffer with the kernel's path for `fd`. If `fd` is a tagged
 * descriptor on a stub directory, or on a source, they replace the path with the one in the dataset
 * and return true. The first also accepts AT_FDCWD.
 */
bool tagged_fd_decode_stub_dir(int fd, char *path);
bool tagged_fd_decode_source(const struct catalog *catalog, int fd, char *path);

/*
 * Writes the kernel's path for a descriptor, or for AT_FDCWD, to `out`, which has PATH_MAX bytes.
 * Returns false if there is none. A stub directory has a path even after it has been deleted.
 */
bool tagged_fd_kernel_path(int fd, char *out);
/* Whether `path` leads to the very directory, in the very mount, that `fd` is open on. */
bool tagged_fd_is_at(int fd, const char *path);
/*
 * If a text buffer has a path in a mapped dataset's source, replaces it with the path that is
 * served.
 */
bool tagged_fd_map_back(const struct dataset *dataset, char *path);

#endif
