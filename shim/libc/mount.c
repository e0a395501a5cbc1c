/*
 * Wraps the calls that mount, unmount or change the root. A container's runtime makes them with
 * paths and descriptors that may be in a dataset, and they change what every path means.
 */
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "shim/base/linux.h"
#include "shim/libc/libc.h"
#include "shim/libc/syscall.h"
#include "shim/ops/namespace.h"

/* An older glibc does not declare this. */
struct mount_attr;

SHIM_EXPORT int mount(const char *source, const char *target, const char *type, unsigned long flags,
		      const void *data)
{
	return shim_return(namespace_mount(source, target, type, flags, data));
}

SHIM_EXPORT int umount2(const char *target, int flags)
{
	return shim_return(namespace_unmount(target, flags));
}

SHIM_EXPORT int umount(const char *target)
{
	return shim_return(namespace_unmount(target, 0));
}

SHIM_EXPORT int chroot(const char *path)
{
	return shim_return(namespace_chroot(path));
}

SHIM_EXPORT int pivot_root(const char *new_root, const char *old_root)
{
	return shim_return(namespace_pivot_root(new_root, old_root));
}

SHIM_EXPORT int setns(int fd, int type)
{
	return shim_return(namespace_setns(fd, type));
}

SHIM_EXPORT int move_mount(int from_dirfd, const char *from, int to_dirfd, const char *to,
			   unsigned flags)
{
	return shim_return(namespace_move_mount(from_dirfd, from, to_dirfd, to, flags));
}

SHIM_EXPORT int open_tree(int dirfd, const char *path, unsigned flags)
{
	return SYSCALL_AS(LINUX_open_tree, dirfd, (long)path, flags);
}

SHIM_EXPORT int fspick(int dirfd, const char *path, unsigned flags)
{
	return SYSCALL_AS(LINUX_fspick, dirfd, (long)path, flags);
}

SHIM_EXPORT int fsconfig(int fd, unsigned command, const char *key, const void *value, int aux)
{
	return SYSCALL_AS(LINUX_fsconfig, fd, command, (long)key, (long)value, aux);
}

SHIM_EXPORT int mount_setattr(int dirfd, const char *path, unsigned flags, struct mount_attr *attr,
			      size_t size)
{
	return SYSCALL_AS(LINUX_mount_setattr, dirfd, (long)path, flags, (long)attr, (long)size);
}
