/* Wraps the calls that create, remove or rename a name, or change a file's attributes. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#include "shim/libc/libc.h"
#include "shim/ops/change.h"
#include "shim/ops/fs_info.h"

SHIM_EXPORT int mkdirat(int dirfd, const char *path, mode_t mode)
{
	return shim_return(change_mkdir(dirfd, path, mode));
}

SHIM_EXPORT int mkdir(const char *path, mode_t mode)
{
	return shim_return(change_mkdir(AT_FDCWD, path, mode));
}

SHIM_EXPORT int mknodat(int dirfd, const char *path, mode_t mode, dev_t device)
{
	return shim_return(change_mknod(dirfd, path, mode, device));
}

SHIM_EXPORT int mknod(const char *path, mode_t mode, dev_t device)
{
	return shim_return(change_mknod(AT_FDCWD, path, mode, device));
}

/* Programs that were built before glibc 2.33 call these two for mknodat() and mknod(). */
SHIM_EXPORT int __xmknodat(int version, int dirfd, const char *path, mode_t mode, dev_t *device)
{
	if (version != 0)
		return shim_return(-EINVAL);
	return shim_return(change_mknod(dirfd, path, mode, *device));
}

SHIM_EXPORT int __xmknod(int version, const char *path, mode_t mode, dev_t *device)
{
	return __xmknodat(version, AT_FDCWD, path, mode, device);
}

SHIM_EXPORT int mkfifoat(int dirfd, const char *path, mode_t mode)
{
	return shim_return(change_mknod(dirfd, path, mode | S_IFIFO, 0));
}

SHIM_EXPORT int mkfifo(const char *path, mode_t mode)
{
	return shim_return(change_mknod(AT_FDCWD, path, mode | S_IFIFO, 0));
}

SHIM_EXPORT int symlinkat(const char *target, int dirfd, const char *path)
{
	return shim_return(change_symlink(target, dirfd, path));
}

SHIM_EXPORT int symlink(const char *target, const char *path)
{
	return shim_return(change_symlink(target, AT_FDCWD, path));
}

SHIM_EXPORT int linkat(int from_dirfd, const char *from, int to_dirfd, const char *to, int flags)
{
	return shim_return(change_link(from_dirfd, from, to_dirfd, to, flags));
}

SHIM_EXPORT int link(const char *from, const char *to)
{
	return shim_return(change_link(AT_FDCWD, from, AT_FDCWD, to, 0));
}

SHIM_EXPORT int unlinkat(int dirfd, const char *path, int flags)
{
	return shim_return(change_unlink(dirfd, path, flags));
}

SHIM_EXPORT int unlink(const char *path)
{
	return shim_return(change_unlink(AT_FDCWD, path, 0));
}

SHIM_EXPORT int rmdir(const char *path)
{
	return shim_return(change_unlink(AT_FDCWD, path, AT_REMOVEDIR));
}

SHIM_EXPORT int remove(const char *path)
{
	long rc = change_unlink(AT_FDCWD, path, 0);

	if (rc == -EISDIR)
		rc = change_unlink(AT_FDCWD, path, AT_REMOVEDIR);
	return shim_return(rc);
}

SHIM_EXPORT int renameat2(int from_dirfd, const char *from, int to_dirfd, const char *to,
			  unsigned flags)
{
	return shim_return(change_rename(from_dirfd, from, to_dirfd, to, flags));
}

SHIM_EXPORT int renameat(int from_dirfd, const char *from, int to_dirfd, const char *to)
{
	return shim_return(change_rename(from_dirfd, from, to_dirfd, to, 0));
}

SHIM_EXPORT int rename(const char *from, const char *to)
{
	return shim_return(change_rename(AT_FDCWD, from, AT_FDCWD, to, 0));
}

SHIM_EXPORT int truncate(const char *path, off_t length)
{
	return shim_return(change_truncate(path, length));
}
SHIM_ALIAS(truncate64, truncate);

SHIM_EXPORT int fchmodat(int dirfd, const char *path, mode_t mode, int flags)
{
	return shim_return(change_chmod(dirfd, path, mode, flags));
}

SHIM_EXPORT int chmod(const char *path, mode_t mode)
{
	return shim_return(change_chmod(AT_FDCWD, path, mode, 0));
}

SHIM_EXPORT int lchmod(const char *path, mode_t mode)
{
	return shim_return(change_chmod(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW));
}

SHIM_EXPORT int fchmod(int fd, mode_t mode)
{
	return shim_return(change_fchmod(fd, mode));
}

SHIM_EXPORT int fchownat(int dirfd, const char *path, uid_t user, gid_t group, int flags)
{
	return shim_return(change_chown(dirfd, path, user, group, flags));
}

SHIM_EXPORT int chown(const char *path, uid_t user, gid_t group)
{
	return shim_return(change_chown(AT_FDCWD, path, user, group, 0));
}

SHIM_EXPORT int lchown(const char *path, uid_t user, gid_t group)
{
	return shim_return(change_chown(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW));
}

SHIM_EXPORT int fchown(int fd, uid_t user, gid_t group)
{
	return shim_return(change_fchown(fd, user, group));
}

SHIM_EXPORT int utimensat(int dirfd, const char *path, const struct timespec times[2], int flags)
{
	/*
	 * glibc refuses a NULL path here, although the system call takes one. Its header says that
	 * the path is never NULL, so without `volatile` the compiler could drop the test.
	 */
	const char *volatile given = path;

	if (!given)
		return shim_return(-EINVAL);
	return shim_return(change_utimens(dirfd, path, times, flags));
}

SHIM_EXPORT int futimens(int fd, const struct timespec times[2])
{
	return shim_return(change_utimens(fd, NULL, times, 0));
}

SHIM_EXPORT int futimesat(int dirfd, const char *path, const struct timeval times[2])
{
	return shim_return(change_utimes(dirfd, path, times, 0));
}

SHIM_EXPORT int utimes(const char *path, const struct timeval times[2])
{
	return shim_return(change_utimes(AT_FDCWD, path, times, 0));
}

SHIM_EXPORT int lutimes(const char *path, const struct timeval times[2])
{
	return shim_return(change_utimes(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

SHIM_EXPORT int futimes(int fd, const struct timeval times[2])
{
	return shim_return(change_utimes(fd, NULL, times, 0));
}

SHIM_EXPORT int utime(const char *path, const struct utimbuf *times)
{
	return shim_return(change_utime(path, times));
}

SHIM_EXPORT int setxattr(const char *path, const char *name, const void *value, size_t size,
			 int flags)
{
	return shim_return(fs_info_set_xattr(BY_PATH(path), name, value, size, flags));
}

SHIM_EXPORT int lsetxattr(const char *path, const char *name, const void *value, size_t size,
			  int flags)
{
	return shim_return(fs_info_set_xattr(BY_LINK(path), name, value, size, flags));
}

SHIM_EXPORT int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
	return shim_return(fs_info_set_xattr(BY_FD(fd), name, value, size, flags));
}

SHIM_EXPORT int removexattr(const char *path, const char *name)
{
	return shim_return(fs_info_remove_xattr(BY_PATH(path), name));
}

SHIM_EXPORT int lremovexattr(const char *path, const char *name)
{
	return shim_return(fs_info_remove_xattr(BY_LINK(path), name));
}

SHIM_EXPORT int fremovexattr(int fd, const char *name)
{
	return shim_return(fs_info_remove_xattr(BY_FD(fd), name));
}

SHIM_EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
	return shim_return(change_bind(fd, address.__sockaddr__, length));
}
