/* Reads an NFS mount's options, and makes the calls that get past the client's caches. */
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

/*
 * If attributes are cached for this long or less, the client gives up READDIRPLUS after the first
 * read of a directory.
 */
#define SHORT_TIMEOUT_SECONDS 5

static bool is_short_timeout(const struct mntent *entry, const char *name)
{
	const char *option = hasmntopt(entry, name);

	if (!option)
		return false;
	return strtoul(option + strlen(name) + strlen("="), NULL, 10) <= SHORT_TIMEOUT_SECONDS;
}

/* Returns an enum nfs_revalidation for the mount of `dev`, and 0 to go on past any other mount. */
static int check_mount(const struct cs_mountinfo *mount, void *dev)
{
	const struct mntent entry = { .mnt_opts = (char *)mount->options };

	if (mount->dev != *(const dev_t *)dev)
		return 0;
	if (hasmntopt(&entry, "nordirplus") || is_short_timeout(&entry, "acregmax") ||
	    is_short_timeout(&entry, "acdirmax"))
		return NFS_REVALIDATE_BY_FILE;
	return NFS_REVALIDATE_BY_DIRECTORY;
}

enum nfs_revalidation nfs_revalidation_of(int fd, dev_t dev)
{
	char buffer[CS_LINE_MAX];
	struct statfs fs;

	if (fstatfs(fd, &fs) == 0 && fs.f_type != NFS_SUPER_MAGIC)
		return NFS_REVALIDATE_NEVER;
	if (cs_mountinfo_each(buffer, check_mount, &dev) == NFS_REVALIDATE_BY_DIRECTORY)
		return NFS_REVALIDATE_BY_DIRECTORY;
	return NFS_REVALIDATE_BY_FILE; /* this is also the safe choice for an unknown mount */
}

int nfs_drop_names(int fd)
{
	return -posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

int nfs_revalidate(int dirfd, const char *path, int flags)
{
	struct statx unused;

	if (statx(dirfd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &unused) == 0)
		return 0;
	/* There is no statx before Linux 4.11, and a seccomp filter may refuse it. */
	if (errno == ENOSYS || errno == EPERM)
		return 0;
	return -errno;
}

void nfs_revalidate_ancestors(const char *path)
{
	char ancestor[PATH_MAX];

	for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
		snprintf(ancestor, sizeof(ancestor), "%.*s/", (int)(slash - path), path);
		nfs_revalidate(AT_FDCWD, ancestor, 0);
	}
}
