#include "shim/ops/change.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/ops/fs_info.h"

#define ROUTE_OLD_NAME (ROUTE_REMOVE | WALK_NAME)

long change_mkdir(int dirfd, const char *path, mode_t mode)
{
	struct route route = route_to("mkdir", dirfd, path, ROUTE_NEW_NAME | ROUTE_DIRECTORY);

	return ROUTE_WRITE(route, FORWARD(mkdirat, route.dirfd, route.path, mode));
}

long change_mknod(int dirfd, const char *path, mode_t mode, dev_t device)
{
	struct route route = route_to("mknod", dirfd, path, ROUTE_NEW_NAME);

	return ROUTE_WRITE(route, FORWARD(mknodat, route.dirfd, route.path, mode, device));
}

long change_symlink(const char *target, int dirfd, const char *path)
{
	struct route route = route_to("symlink", dirfd, path, ROUTE_NEW_NAME);

	if (target && *target == '\0')
		return -ENOENT;
	return ROUTE_WRITE(route, FORWARD(symlinkat, target, route.dirfd, route.path));
}

static long link_to(const struct route *old, int dirfd, const char *path, int flags)
{
	struct route new = route_to("link", dirfd, path, ROUTE_NEW_NAME);

	return ROUTE_WRITE(new, FORWARD(linkat, old->dirfd, old->path, new.dirfd, new.path, flags));
}

long change_link(int from_dirfd, const char *from, int to_dirfd, const char *to, int flags)
{
	const unsigned walk = route_flags_from_at(
		(flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW));
	struct route old = route_to("link", from_dirfd, from, ROUTE_LINK | walk);
	struct route new = route_to("link", to_dirfd, to, ROUTE_NEW_NAME);
	long rc = ROUTE_WRITE(old, link_to(&old, to_dirfd, to, flags));

	/* The new name may have an error of its own, which comes first. */
	return rc == -EXDEV ? ROUTE_WRITE(new, rc) : rc;
}

long change_unlink(int dirfd, const char *path, int flags)
{
	const unsigned kind =
		flags & AT_REMOVEDIR ? ROUTE_DIRECTORY : ROUTE_CONTENT | ROUTE_DISCARD;
	struct route route = route_to("unlink", dirfd, path, ROUTE_OLD_NAME | kind);

	return ROUTE_WRITE(route, FORWARD(unlinkat, route.dirfd, route.path, flags));
}

static long rename_to(const struct route *old, int dirfd, const char *path, unsigned flags)
{
	const unsigned discard = flags & (RENAME_NOREPLACE | RENAME_EXCHANGE) ? 0 : ROUTE_DISCARD;
	struct route new = route_to("rename", dirfd, path, ROUTE_OLD_NAME | ROUTE_CREATE | discard);

	return ROUTE_WRITE(new,
			   FORWARD(renameat2, old->dirfd, old->path, new.dirfd, new.path, flags));
}

long change_rename(int from_dirfd, const char *from, int to_dirfd, const char *to, unsigned flags)
{
	struct route old = route_to("rename", from_dirfd, from, ROUTE_OLD_NAME);

	return ROUTE_WRITE(old, rename_to(&old, to_dirfd, to, flags));
}

long change_truncate(const char *path, off_t length)
{
	struct route route = fs_info_route("truncate", BY_PATH(path),
					   ROUTE_CHANGE | ROUTE_CONTENT | ROUTE_DISCARD);

	return length < 0 ? -EINVAL : ROUTE_WRITE(route, FORWARD(truncate, route.path, length));
}

static struct route to_attributes(const char *call, int dirfd, const char *path, int flags)
{
	return route_to(call, dirfd, path, ROUTE_CHANGE | route_flags_from_at(flags));
}

long change_mode(int dirfd, const char *path, mode_t mode, int flags)
{
	struct route route = to_attributes("chmod", dirfd, path, flags);

	return ROUTE_WRITE(route,
			   SHIM_RESULT(REAL(fchmodat)(route.dirfd, route.path, mode, flags)));
}

long change_mode_of(int fd, mode_t mode)
{
	struct route route = fs_info_route("fchmod", BY_FD(fd), ROUTE_CHANGE);

	return ROUTE_WRITE(route, FORWARD(fchmod, fd, mode));
}

long change_owner(int dirfd, const char *path, uid_t user, gid_t group, int flags)
{
	struct route route = to_attributes("chown", dirfd, path, flags);

	return ROUTE_WRITE(route, FORWARD(fchownat, route.dirfd, route.path, user, group, flags));
}

long change_owner_of(int fd, uid_t user, gid_t group)
{
	struct route route = fs_info_route("fchown", BY_FD(fd), ROUTE_CHANGE);

	return ROUTE_WRITE(route, FORWARD(fchown, fd, user, group));
}

long change_times(int dirfd, const char *path, const struct timespec times[2], int flags)
{
	struct route route = path ? to_attributes("utimens", dirfd, path, flags)
				  : fs_info_route("futimens", BY_FD(dirfd), ROUTE_CHANGE);

	if (path)
		return ROUTE_WRITE(route,
				   FORWARD(utimensat, route.dirfd, route.path, times, flags));
	return flags ? -EINVAL : ROUTE_WRITE(route, SHIM_RESULT(REAL(futimens)(dirfd, times)));
}

long change_coarse_times(int dirfd, const char *path, const struct timeval times[2], int flags)
{
	struct timespec fine[2];

	for (int i = 0; times && i < 2; i++) {
		if (times[i].tv_usec < 0 || times[i].tv_usec >= 1000000)
			return -EINVAL;
		TIMEVAL_TO_TIMESPEC(&times[i], &fine[i]);
	}
	return change_times(dirfd, path, times ? fine : NULL, flags);
}

long change_whole_seconds(const char *path, const struct utimbuf *times)
{
	struct timespec fine[2] = { 0 };

	if (times) {
		fine[0].tv_sec = times->actime;
		fine[1].tv_sec = times->modtime;
	}
	return change_times(AT_FDCWD, path, times ? fine : NULL, 0);
}

/* The address stays as it was given: there may be no room in it for another path. */
long change_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	const struct sockaddr_un *local = (const struct sockaddr_un *)address;
	const size_t head = offsetof(struct sockaddr_un, sun_path);
	char path[sizeof(local->sun_path) + 1] = "";
	struct route route;
	long rc;

	if (local && length > head && local->sun_family == AF_UNIX)
		memcpy(path, local->sun_path, MIN(length - head, sizeof(local->sun_path)));
	route = route_to("bind", AT_FDCWD, *path ? path : NULL, ROUTE_NEW_NAME);
	rc = ROUTE_WRITE(route, FORWARD(bind, fd, address, length));
	return rc == -EEXIST ? -EADDRINUSE : rc;
}
