/*
 * Wraps the calls that ask about a file: its attributes, its permissions, its file system and its
 * extended attributes. The calls that watch a file or give it a handle are here too.
 */
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/ipc.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/libc/syscall.h"
#include "shim/ops/attr.h"
#include "shim/ops/fs_info.h"

SHIM_EXPORT int stat(const char *path, struct stat *st)
{
	return shim_return(attr_stat(AT_FDCWD, path, st, 0));
}
SHIM_ALIAS(stat64, stat);

SHIM_EXPORT int lstat(const char *path, struct stat *st)
{
	return shim_return(attr_stat(AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW));
}
SHIM_ALIAS(lstat64, lstat);

SHIM_EXPORT int fstat(int fd, struct stat *st)
{
	return shim_return(attr_fstat(fd, st));
}
SHIM_ALIAS(fstat64, fstat);

SHIM_EXPORT int fstatat(int dirfd, const char *path, struct stat *st, int flags)
{
	return shim_return(attr_stat(dirfd, path, st, flags));
}
SHIM_ALIAS(fstatat64, fstatat);

SHIM_EXPORT int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	return shim_return(attr_statx(dirfd, path, flags, mask, out));
}

/*
 * Programs that were built before glibc 2.33 call the next four for stat() and its relatives. They
 * pass the version of their struct stat, and on a 64-bit machine both versions are the same.
 */

static bool is_known_version(int version)
{
	return version == 0 || version == 1;
}

SHIM_EXPORT int __fxstatat(int version, int dirfd, const char *path, struct stat *st, int flags)
{
	if (!is_known_version(version))
		return shim_return(-EINVAL);
	return shim_return(attr_stat(dirfd, path, st, flags));
}
SHIM_ALIAS(__fxstatat64, __fxstatat);

SHIM_EXPORT int __xstat(int version, const char *path, struct stat *st)
{
	return __fxstatat(version, AT_FDCWD, path, st, 0);
}
SHIM_ALIAS(__xstat64, __xstat);

SHIM_EXPORT int __lxstat(int version, const char *path, struct stat *st)
{
	return __fxstatat(version, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
SHIM_ALIAS(__lxstat64, __lxstat);

SHIM_EXPORT int __fxstat(int version, int fd, struct stat *st)
{
	if (!is_known_version(version))
		return shim_return(-EINVAL);
	return shim_return(attr_fstat(fd, st));
}
SHIM_ALIAS(__fxstat64, __fxstat);

SHIM_EXPORT key_t ftok(const char *path, int project)
{
	struct stat st;

	if (shim_return(attr_stat(AT_FDCWD, path, &st, 0)) < 0)
		return -1;
	/* This is glibc's formula, so that a process without the shim computes the same key. */
	return (key_t)((st.st_ino & 0xffff) | (st.st_dev & 0xff) << 16 | (project & 0xffU) << 24);
}

SHIM_EXPORT int access(const char *path, int mode)
{
	return shim_return(attr_access(AT_FDCWD, path, mode, 0));
}

SHIM_EXPORT int faccessat(int dirfd, const char *path, int mode, int flags)
{
	return shim_return(attr_access(dirfd, path, mode, flags));
}

SHIM_EXPORT int euidaccess(const char *path, int mode)
{
	return shim_return(attr_access(AT_FDCWD, path, mode & (R_OK | W_OK | X_OK), AT_EACCESS));
}
SHIM_ALIAS(eaccess, euidaccess);

SHIM_EXPORT int statfs(const char *path, struct statfs *out)
{
	return shim_return(fs_info_statfs(BY_PATH(path), out));
}
SHIM_ALIAS(statfs64, statfs);
SHIM_ALIAS(__statfs, statfs);

SHIM_EXPORT int fstatfs(int fd, struct statfs *out)
{
	return shim_return(fs_info_statfs(BY_FD(fd), out));
}
SHIM_ALIAS(fstatfs64, fstatfs);

static long statvfs_served(const struct lookup *lookup, struct subject subject, struct statvfs *out)
{
	bool read_only;
	const char *path = fs_info_path(lookup, subject, &read_only);
	const long rc = SHIM_RESULT(REAL(statvfs)(path, out));

	if (rc == 0 && read_only)
		out->f_flag |= ST_RDONLY;
	return rc;
}

static long statvfs_real(const struct route *route, struct subject subject, struct statvfs *out)
{
	if (subject.kind == SUBJECT_FD)
		return SHIM_RESULT(REAL(fstatvfs)(subject.fd, out));
	return SHIM_RESULT(REAL(statvfs)(route->path, out));
}

static int statvfs_of(struct subject subject, struct statvfs *out)
{
	struct route route = fs_info_route("statvfs", subject, FS_INFO_ALLOWS_O_PATH);

	return shim_return(ROUTE(route, statvfs_served(route.served, subject, out),
				 statvfs_real(&route, subject, out)));
}

SHIM_EXPORT int statvfs(const char *path, struct statvfs *out)
{
	return statvfs_of(BY_PATH(path), out);
}
SHIM_ALIAS(statvfs64, statvfs);

SHIM_EXPORT int fstatvfs(int fd, struct statvfs *out)
{
	return statvfs_of(BY_FD(fd), out);
}
SHIM_ALIAS(fstatvfs64, fstatvfs);

/*
 * Asks libc for a limit: of `fd`, or of `path` if that is AT_FDCWD. pathconf() returns -1 for "no
 * limit" as well as for an error, and a route takes every negative result for an error. So this
 * returns the limit plus one, or a negative errno.
 */
static long limit_plus_one(const char *path, int fd, int name)
{
	const int saved_errno = errno;
	long limit;
	int error;

	errno = 0;
	if (fd == AT_FDCWD)
		limit = REAL(pathconf)(path, name);
	else
		limit = REAL(fpathconf)(fd, name);
	error = errno;
	errno = saved_errno;
	if (limit == -1 && error != 0)
		return -error;
	return limit + 1;
}

static long served_limit_plus_one(const struct lookup *lookup, struct subject subject, int name)
{
	bool read_only;

	return limit_plus_one(fs_info_path(lookup, subject, &read_only), AT_FDCWD, name);
}

static long pathconf_of(struct subject subject, int name)
{
	struct route route = fs_info_route("pathconf", subject, FS_INFO_ALLOWS_O_PATH);
	const long rc = ROUTE(route, served_limit_plus_one(route.served, subject, name),
			      limit_plus_one(route.path, subject.fd, name));

	if (rc < 0)
		return shim_return(rc);
	return rc - 1;
}

SHIM_EXPORT long pathconf(const char *path, int name)
{
	return pathconf_of(BY_PATH(path), name);
}

SHIM_EXPORT long fpathconf(int fd, int name)
{
	/* A negative descriptor is an error, and must not be taken for AT_FDCWD. */
	if (fd < 0)
		return REAL(fpathconf)(fd, name);
	return pathconf_of(BY_FD(fd), name);
}

SHIM_EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
	return shim_return(fs_info_get_xattr(BY_PATH(path), name, value, size));
}

SHIM_EXPORT ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
	return shim_return(fs_info_get_xattr(BY_LINK(path), name, value, size));
}

SHIM_EXPORT ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
	return shim_return(fs_info_get_xattr(BY_FD(fd), name, value, size));
}

SHIM_EXPORT ssize_t listxattr(const char *path, char *list, size_t size)
{
	return shim_return(fs_info_list_xattrs(BY_PATH(path), list, size));
}

SHIM_EXPORT ssize_t llistxattr(const char *path, char *list, size_t size)
{
	return shim_return(fs_info_list_xattrs(BY_LINK(path), list, size));
}

SHIM_EXPORT ssize_t flistxattr(int fd, char *list, size_t size)
{
	return shim_return(fs_info_list_xattrs(BY_FD(fd), list, size));
}

SHIM_EXPORT int inotify_add_watch(int fd, const char *path, uint32_t mask)
{
	return shim_return(fs_info_add_watch(fd, path, mask));
}

SHIM_EXPORT int name_to_handle_at(int dirfd, const char *path, struct file_handle *handle,
				  int *mount_id, int flags)
{
	return shim_return(fs_info_name_to_handle(dirfd, path, handle, mount_id, flags));
}

SHIM_EXPORT int open_by_handle_at(int mount_fd, struct file_handle *handle, int flags)
{
	return SYSCALL_AS(SYS_open_by_handle_at, mount_fd, (long)handle, flags);
}

SHIM_EXPORT int fanotify_mark(int fd, unsigned flags, uint64_t mask, int dirfd, const char *path)
{
	return SYSCALL_AS(SYS_fanotify_mark, fd, flags, (long)mask, dirfd, (long)path);
}
