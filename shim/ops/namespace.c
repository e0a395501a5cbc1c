/*
 * Forwards the calls that change what paths mean.
 *
 * They act on real directories, so the shim cannot serve them. It only rewrites a path that the
 * kernel could not follow, such as one through a virtual descriptor. Afterwards it looks again at
 * what is mounted, because the call may have covered or uncovered a dataset.
 */
#include "shim/ops/namespace.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "shim/base/linux.h"
#include "shim/base/real.h"
#include "shim/path/route.h"

/* Makes the next call on a path examine the mounts again. Returns `rc`. */
static long after_change(long rc)
{
	catalog_expire();
	return rc;
}

static const char *for_kernel(char buffer[PATH_MAX], const char *path)
{
	return route_for_kernel(buffer, AT_FDCWD, path, WALK_FOLLOW);
}

long namespace_mount(const char *source, const char *target, const char *type, unsigned long flags,
		     const void *data)
{
	char buffers[2][PATH_MAX];

	/* For any other mount, `source` is a device or a name for the file system to interpret. */
	if (flags & (MS_BIND | MS_MOVE))
		source = for_kernel(buffers[0], source);
	return after_change(
		FORWARD(mount, source, for_kernel(buffers[1], target), type, flags, data));
}

long namespace_move_mount(int from_dirfd, const char *from, int to_dirfd, const char *to,
			  unsigned flags)
{
	char buffers[2][PATH_MAX];

	from = route_for_kernel(buffers[0], from_dirfd, from,
				route_flags_from(flags & LINUX_MOVE_MOUNT_F_SYMLINKS,
						 flags & LINUX_MOVE_MOUNT_F_EMPTY_PATH));
	to = route_for_kernel(buffers[1], to_dirfd, to,
			      route_flags_from(flags & LINUX_MOVE_MOUNT_T_SYMLINKS,
					       flags & LINUX_MOVE_MOUNT_T_EMPTY_PATH));
	return after_change(SYS_NUMBER(LINUX_move_mount, from_dirfd, from, to_dirfd, to, flags));
}

long namespace_unmount(const char *target, int flags)
{
	char buffer[PATH_MAX];

	target = route_for_kernel(buffer, AT_FDCWD, target,
				  route_flags_from(!(flags & UMOUNT_NOFOLLOW), false));
	return after_change(FORWARD(umount2, target, flags));
}

long namespace_chroot(const char *path)
{
	char buffer[PATH_MAX];

	return after_change(FORWARD(chroot, for_kernel(buffer, path)));
}

long namespace_pivot_root(const char *new_root, const char *old_root)
{
	char buffers[2][PATH_MAX];

	return after_change(SYS(pivot_root, for_kernel(buffers[0], new_root),
				for_kernel(buffers[1], old_root)));
}

long namespace_setns(int fd, int type)
{
	return after_change(FORWARD(setns, fd, type));
}
