/*
 * Routes the calls that change names or attributes. Each function only says in route flags what its
 * call does. shim/path/write_policy.c then refuses the call, or marks it and lets it go to the
 * kernel.
 *
 * A call with two paths has two routes, one inside the other, so that both paths are marked before
 * the kernel is called.
 */
#include "shim/ops/change.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/ops/fs_info.h"

/* The flags of a call that takes a name away from its file. */
#define ROUTE_OLD_NAME (ROUTE_REMOVE | WALK_NAME)

#define MICROSECONDS_PER_SECOND 1000000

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

	/* The kernel refuses an empty target before it looks at the new name. */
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
	const unsigned walk = route_flags_from(flags & AT_SYMLINK_FOLLOW, flags & AT_EMPTY_PATH);
	struct route old = route_to("link", from_dirfd, from, ROUTE_LINK | walk);
	struct route new = route_to("link", to_dirfd, to, ROUTE_NEW_NAME);
	const long rc = ROUTE_WRITE(old, link_to(&old, to_dirfd, to, flags));

	if (rc != -EXDEV)
		return rc;
	/*
	 * The old name may have been refused before the new one was looked at. If the new name has
	 * an error of its own, the kernel would report that first.
	 */
	return ROUTE_WRITE(new, -EXDEV);
}

long change_unlink(int dirfd, const char *path, int flags)
{
	const unsigned kind =
		flags & AT_REMOVEDIR ? ROUTE_DIRECTORY : (ROUTE_CONTENT | ROUTE_DISCARD);
	struct route route = route_to("unlink", dirfd, path, ROUTE_OLD_NAME | kind);

	return ROUTE_WRITE(route, FORWARD(unlinkat, route.dirfd, route.path, flags));
}

/*
 * The new name is created, or taken from the file that has it. A plain rename destroys that file.
 */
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

	if (length < 0)
		return -EINVAL;
	return ROUTE_WRITE(route, FORWARD(truncate, route.path, length));
}

/* Starts the route of an *at call that changes a file's attributes. */
static struct route to_attributes(const char *call, int dirfd, const char *path, int flags)
{
	return route_to(call, dirfd, path, ROUTE_CHANGE | route_flags_from_at(flags));
}

long change_chmod(int dirfd, const char *path, mode_t mode, int flags)
{
	struct route route = to_attributes("chmod", dirfd, path, flags);

	return ROUTE_WRITE(route,
			   SHIM_RESULT(REAL(fchmodat)(route.dirfd, route.path, mode, flags)));
}

long change_fchmod(int fd, mode_t mode)
{
	struct route route = fs_info_route("fchmod", BY_FD(fd), ROUTE_CHANGE);

	return ROUTE_WRITE(route, FORWARD(fchmod, fd, mode));
}

long change_chown(int dirfd, const char *path, uid_t user, gid_t group, int flags)
{
	struct route route = to_attributes("chown", dirfd, path, flags);

	return ROUTE_WRITE(route, FORWARD(fchownat, route.dirfd, route.path, user, group, flags));
}

long change_fchown(int fd, uid_t user, gid_t group)
{
	struct route route = fs_info_route("fchown", BY_FD(fd), ROUTE_CHANGE);

	return ROUTE_WRITE(route, FORWARD(fchown, fd, user, group));
}

static long change_times_of(int fd, const struct timespec times[2], int flags)
{
	struct route route = fs_info_route("futimens", BY_FD(fd), ROUTE_CHANGE);

	if (flags)
		return -EINVAL;
	return ROUTE_WRITE(route, SHIM_RESULT(REAL(futimens)(fd, times)));
}

long change_utimens(int dirfd, const char *path, const struct timespec times[2], int flags)
{
	struct route route = to_attributes("utimens", dirfd, path, flags);

	if (!path)
		return change_times_of(dirfd, times, flags);
	return ROUTE_WRITE(route, FORWARD(utimensat, route.dirfd, route.path, times, flags));
}

long change_utimes(int dirfd, const char *path, const struct timeval times[2], int flags)
{
	struct timespec fine[2];

	for (int i = 0; times && i < 2; i++) {
		if (times[i].tv_usec < 0 || times[i].tv_usec >= MICROSECONDS_PER_SECOND)
			return -EINVAL;
		TIMEVAL_TO_TIMESPEC(&times[i], &fine[i]);
	}
	return change_utimens(dirfd, path, times ? fine : NULL, flags);
}

long change_utime(const char *path, const struct utimbuf *times)
{
	struct timespec fine[2] = { 0 };

	if (times) {
		fine[0].tv_sec = times->actime;
		fine[1].tv_sec = times->modtime;
	}
	return change_utimens(AT_FDCWD, path, times ? fine : NULL, 0);
}

/* The kernel gets the address as it was given, because a rewritten path may not fit in one. */
long change_bind(int fd, const struct sockaddr *address, socklen_t length)
{
	const struct sockaddr_un *local = (const struct sockaddr_un *)address;
	const size_t head = offsetof(struct sockaddr_un, sun_path);
	char path[sizeof(local->sun_path) + 1] = "";
	struct route route;
	long rc;

	if (local && length > head && local->sun_family == AF_UNIX)
		memcpy(path, local->sun_path, MIN(length - head, sizeof(local->sun_path)));
	/* Any other address, such as an abstract one, makes no name and needs no routing. */
	route = route_to("bind", AT_FDCWD, *path ? path : NULL, ROUTE_NEW_NAME);
	rc = ROUTE_WRITE(route, FORWARD(bind, fd, address, length));
	return rc == -EEXIST ? -EADDRINUSE : rc;
}
