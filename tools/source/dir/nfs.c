#include "tools/source/dir/nfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cachestore/host/base/mountinfo.h"

/* With a timeout of this or less, the client gives up READDIRPLUS after a directory's first read.
 */
#define SHORT_TIMEOUT_SECONDS 5

static bool is_short_timeout(const struct mntent *entry, const char *name)
{
	const char *option = hasmntopt(entry, name);

	return option && strtoul(option + strlen(name) + 1, NULL, 10) <= SHORT_TIMEOUT_SECONDS;
}

static int judge_mount(const struct cs_mountinfo *mount, void *dev)
{
	const struct mntent entry = { .mnt_opts = (char *)mount->options };

	if (mount->dev != *(const dev_t *)dev)
		return 0;
	if (hasmntopt(&entry, "nordirplus") || is_short_timeout(&entry, "acregmax") ||
	    is_short_timeout(&entry, "acdirmax"))
		return NFS_RENEWAL_BY_FILE;
	return NFS_RENEWAL_BY_DIRECTORY;
}

enum nfs_renewal nfs_renewal_of(int fd, dev_t dev)
{
	char buffer[CS_LINE_MAX];
	struct statfs fs;

	if (fstatfs(fd, &fs) == 0 && fs.f_type != NFS_SUPER_MAGIC)
		return NFS_NO_RENEWAL;
	if (cs_mountinfo_each(buffer, judge_mount, &dev) == NFS_RENEWAL_BY_DIRECTORY)
		return NFS_RENEWAL_BY_DIRECTORY;
	return NFS_RENEWAL_BY_FILE;
}

int nfs_drop_names(int fd)
{
	return -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

int nfs_renew(int dirfd, const char *path, int flags)
{
	struct statx unused;

	if (statx(dirfd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &unused) == 0)
		return 0;
	/* A kernel before Linux 4.11 has no way to, and a seccomp filter may refuse the call. */
	return errno == ENOSYS || errno == EPERM ? 0 : -errno;
}

void nfs_renew_ancestors(const char *path)
{
	char above[PATH_MAX];

	for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
		snprintf(above, sizeof(above), "%.*s/", (int)(slash - path), path);
		nfs_renew(AT_FDCWD, above, 0);
	}
}
