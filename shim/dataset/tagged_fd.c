#include "shim/dataset/tagged_fd.h"

#include <string.h>

#include "shim/base/slab.h"
#include "shim/dataset/stub_dir.h"

static bool is_tagged(int fd)
{
	const long flags = SYS(fcntl, fd, F_GETFL);

	return flags >= 0 && (flags & (O_ACCMODE | O_SYNC)) == (O_RDONLY | TAGGED_FD_FLAG);
}

/* With O_PATH there is no mark. But nobody walks a tree that way, since it cannot list. */
bool tagged_fd_may_be(int fd)
{
	return is_tagged(fd) || (SYS(fcntl, fd, F_GETFL) & O_PATH);
}

bool tagged_fd_decode_stub_dir(int fd, char *path)
{
	return stub_dir_is_named(path) && (fd == AT_FDCWD || tagged_fd_may_be(fd)) &&
	       stub_dir_decode(path);
}

bool tagged_fd_map_back(const struct dataset *dataset, char *path)
{
	const char *below;

	if (dataset->in_place || !dataset->source || !cs_path_within(path, dataset->source))
		return false;
	below = path + strlen(dataset->source);
	if (dataset->prefix_length + strlen(below) >= SLAB_TEXT_SIZE)
		return false;
	memmove(path + dataset->prefix_length, below, strlen(below) + 1);
	memcpy(path, dataset->prefix, dataset->prefix_length);
	return true;
}

bool tagged_fd_decode_source(const struct catalog *catalog, int fd, char *path)
{
	for (const struct dataset *dataset = catalog->datasets; dataset; dataset = dataset->next)
		if (!dataset->in_place && dataset->source && cs_path_within(path, dataset->source))
			return is_tagged(fd) && tagged_fd_map_back(dataset, path);
	return false;
}

bool tagged_fd_kernel_path(int fd, char *out)
{
	char link[SYS_FD_PATH_MAX];
	long rc = fd == AT_FDCWD ? SYS(getcwd, out, PATH_MAX)
				 : sys_readlink(sys_fd_path(link, fd), out, PATH_MAX);

	/* A stand-in that went with the cache's run-time files still says what it stood for. */
	if (rc == -ENOENT && fd == AT_FDCWD)
		return sys_readlink("/proc/thread-self/cwd", out, PATH_MAX) > 0 &&
		       stub_dir_is_named(out);
	return rc >= 0 && *out == '/';
}

bool tagged_fd_is_at(int fd, const char *path)
{
	/* The id of the mount follows the device numbers, and older headers give it no name. */
	const size_t from = offsetof(struct statx, stx_dev_major), length = 2 * sizeof(uint64_t);
	struct statx opened = { 0 }, named = { 0 };

	if (SYS(statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &opened) < 0)
		return true;
	SYS(statx, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &named);
	return opened.stx_ino == named.stx_ino &&
	       memcmp((char *)&opened + from, (char *)&named + from, length) == 0;
}
