/* Opens files in a dataset's source directory, and tells whether that directory is there. */
#include "shim/dataset/source_dir.h"

#include <dirent.h>
#include <string.h>

#include "cachestore/host/read/source.h"
#include "shim/dataset/tagged_fd.h"

/* Even an empty directory lists "." and "..". */
#define DOT_NAMES 2

static int count_names(const char *buffer, long length)
{
	int count = 0;

	for (long at = 0; at < length; count++)
		at += ((const struct dirent64 *)(buffer + at))->d_reclen;
	return count;
}

bool source_dir_has_names(const char *dir)
{
	_Alignas(struct dirent64) char buffer[512] = "";
	const int fd = sys_open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int names = 0;

	if (fd < 0)
		return false;
	while (names <= DOT_NAMES) {
		const long length = SYS(getdents64, fd, buffer, sizeof(buffer));

		if (length <= 0)
			break;
		names += count_names(buffer, length);
	}
	SYS(close, fd);
	return names > DOT_NAMES;
}

bool source_dir_exists(const struct dataset *dataset)
{
	if (dataset->in_place)
		return source_dir_has_names(dataset->prefix);
	return dataset->source && cs_source_is_path(dataset->source) &&
	       source_dir_has_names(dataset->source);
}

int source_dir_open(const struct dataset *dataset, const char *path, int flags)
{
	const char *below = path + dataset->prefix_length;
	const char *name = *below ? below + 1 : ".";
	int root, fd;

	if (dataset->in_place && strlen(path) < PATH_MAX)
		return sys_open(path, flags);
	/*
	 * The root is opened first, since the whole path might be longer than the
	 * kernel accepts.
	 */
	root = sys_open(dataset->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return root;
	fd = SYS(openat, root, name, dataset->in_place ? flags : tagged_fd_flags(flags));
	/* The file takes the root's number, which was the lowest free one. */
	if (fd >= 0) {
		const int rc = SYS(dup3, fd, root, flags & O_CLOEXEC);

		SYS(close, fd);
		fd = rc;
	}
	if (fd < 0)
		SYS(close, root);
	return fd;
}
