/* Recognises tagged descriptors, and finds the paths in a dataset that they stand for. */
#include "shim/dataset/tagged_fd.h"

#include <string.h>

#include "shim/base/slab.h"
#include "shim/dataset/stub_dir.h"

static bool is_tagged(int fd)
{
	const long flags = SYS(fcntl, fd, F_GETFL);

	/*
	 * O_SYNC includes the bit of O_DSYNC, so a file that is opened with O_SYNC
	 * is not tagged.
	 */
	return flags >= 0 && (flags & (O_ACCMODE | O_SYNC)) == (O_RDONLY | TAGGED_FD_FLAG);
}

/*
 * An O_PATH descriptor cannot carry the tag, so it is taken to have it. That does not mislead a
 * program that walks the cache, since such a descriptor cannot list a directory.
 */
bool tagged_fd_may_be(int fd)
{
	return is_tagged(fd) || (SYS(fcntl, fd, F_GETFL) & O_PATH);
}

bool tagged_fd_decode_stub_dir(int fd, char *path)
{
	if (!stub_dir_is_path(path))
		return false;
	if (fd != AT_FDCWD && !tagged_fd_may_be(fd))
		return false;
	return stub_dir_decode(path);
}

static bool is_in_mapped_source(const struct dataset *dataset, const char *path)
{
	return !dataset->in_place && dataset->source && cs_path_within(path, dataset->source);
}

bool tagged_fd_map_back(const struct dataset *dataset, char *path)
{
	const char *below;

	if (!is_in_mapped_source(dataset, path))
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
		if (is_in_mapped_source(dataset, path))
			return is_tagged(fd) && tagged_fd_map_back(dataset, path);
	return false;
}

static bool read_working_directory(char *out)
{
	const long rc = SYS(getcwd, out, PATH_MAX);

	if (rc != -ENOENT)
		return rc >= 0 && *out == '/';
	/* A stub that was deleted with the cache's run-time files still says what it stood for. */
	return sys_readlink("/proc/thread-self/cwd", out, PATH_MAX) > 0 && stub_dir_is_path(out);
}

bool tagged_fd_kernel_path(int fd, char *out)
{
	char link[SYS_FD_PATH_MAX];

	if (fd == AT_FDCWD)
		return read_working_directory(out);
	return sys_readlink(sys_fd_path(link, fd), out, PATH_MAX) >= 0 && *out == '/';
}

bool tagged_fd_is_at(int fd, const char *path)
{
	/*
	 * These bytes are the two device numbers and then the mount's id. They are compared as
	 * bytes because older headers have no name for the id.
	 */
	const size_t from = offsetof(struct statx, stx_dev_major);
	const size_t length = 2 * sizeof(uint32_t) + sizeof(uint64_t);
	struct statx opened = { 0 };
	struct statx named = { 0 };

	/* Without statx there is no way to tell, so the path is trusted. */
	if (SYS(statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &opened) < 0)
		return true;
	SYS(statx, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_INO, &named);
	return opened.stx_ino == named.stx_ino &&
	       memcmp((char *)&opened + from, (char *)&named + from, length) == 0;
}
