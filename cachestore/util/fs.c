/* Appends to files, creates and removes directory trees, and looks for range locks. */
#include "cachestore/util/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int cs_append_at(int fd, const void *data, size_t length, uint64_t offset)
{
	if (length > 0 && ftruncate(fd, (off_t)(offset + length)) != 0)
		return -errno;
	return cs_write_at(fd, data, length, offset);
}

int cs_mkdir_parents(const char *dir)
{
	char path[CS_PATH_MAX];

	for (const char *slash = strchr(dir + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		cs_path(path, "%.*s", (int)(slash - dir), dir);
		if (mkdir(path, 0777) != 0 && errno != EEXIST)
			return -errno;
	}
	return 0;
}

static int remove_child(const char *name, void *dir)
{
	char path[CS_PATH_MAX];

	return cs_remove(cs_path(path, "%s/%s", (const char *)dir, name));
}

int cs_remove(const char *path)
{
	int rc;

	if (unlink(path) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -errno;
	rc = cs_each_name(path, remove_child, (void *)path);
	if (rc == 0 && rmdir(path) != 0)
		rc = -errno;
	return rc;
}

uint64_t cs_locked_range(int fd, uint64_t start, uint64_t length)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = (off_t)start, .l_len = (off_t)length };

	/* The kernel describes a lock that would block an exclusive one, which any lock does. */
	if (fcntl(fd, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK)
		return 0;
	return range.l_len;
}
