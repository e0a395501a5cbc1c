/* Opens files in a dataset's source directory, and tells whether that directory is there. */
#include "shim/dataset/source_dir.h"

#include <dirent.h>
#include <string.h>

#include "cachestore/host/read/source.h"
#include "shim/dataset/tagged_fd.h"

static bool has_names(const char *dir)
{
	_Alignas(struct dirent64) char buffer[512] = "";
	int fd = sys_open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), names = 0;

	if (fd < 0)
		return false;
	for (long n; names <= 2 && (n = SYS(getdents64, fd, buffer, sizeof(buffer))) > 0;)
		for (long at = 0; at < n; names++)
			at += ((const struct dirent64 *)(buffer + at))->d_reclen;
	SYS(close, fd);
	return names > 2;
}

bool mount_prefix_is_real(const char *prefix)
{
	return has_names(prefix);
}

bool mount_has_source(const struct mount *mount)
{
	if (mount->in_place)
		return has_names(mount->prefix);
	return mount->source && cs_source_is_path(mount->source) && has_names(mount->source);
}

int mount_open_source(const struct mount *mount, const char *path, int flags)
{
	const char *below = path + mount->prefix_length;
	int root, fd;

	if (mount->in_place && strlen(path) < PATH_MAX)
		return sys_open(path, flags);
	/* In two steps, since the whole might be longer than the kernel takes. */
	root = sys_open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return root;
	fd = SYS(openat, root, *below ? below + 1 : ".",
		 mount->in_place ? flags : tagged_fd_flags(flags));
	/* The file takes the root's number, which was the lowest free one. */
	if (fd >= 0) {
		int rc = SYS(dup3, fd, root, flags & O_CLOEXEC);

		SYS(close, fd);
		fd = rc;
	}
	if (fd < 0)
		SYS(close, root);
	return fd;
}
