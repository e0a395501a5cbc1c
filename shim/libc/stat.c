/* Attributes, permissions, file systems and extended attributes. */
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

/* What programs built before glibc 2.33 call. On 64-bit machines, both versions are struct stat. */

static bool is_known(int version)
{
	return version == 0 || version == 1;
}

SHIM_EXPORT int __fxstatat(int version, int dirfd, const char *path, struct stat *st, int flags)
{
	return shim_return(is_known(version) ? attr_stat(dirfd, path, st, flags) : -EINVAL);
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
	return shim_return(is_known(version) ? attr_fstat(fd, st) : -EINVAL);
}
SHIM_ALIAS(__fxstat64, __fxstat);

SHIM_EXPORT key_t ftok(const char *path, int project)
{
	struct stat st;

	if (shim_return(attr_stat(AT_FDCWD, path, &st, 0)) < 0)
		return -1;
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
	long rc = SHIM_RESULT(REAL(statvfs)(fs_info_path(lookup, subject, &read_only), out));

	if (rc == 0 && read_only)
		out->f_flag |= ST_RDONLY;
	return rc;
}

static int statvfs_of(struct subject subject, struct statvfs *out)
{
	struct route route = fs_info_route("statvfs", subject, FS_INFO_ALLOWS_O_PATH);

	return shim_return(
		ROUTE(route, statvfs_served(route.served, subject, out),
		      SHIM_RESULT(subject.kind == SUBJECT_FD ? REAL(fstatvfs)(subject.fd, out)
							     : REAL(statvfs)(route.path, out))));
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

/* pathconf gives -1 for "no limit" too, so its results go through a route one higher. */
static long ask_limit(const char *path, int fd, int name)
{
	const int saved_errno = errno;
	long value;

	errno = 0;
	value = fd == AT_FDCWD ? REAL(pathconf)(path, name) : REAL(fpathconf)(fd, name);
	value = value == -1 && errno ? -errno : value + 1;
	errno = saved_errno;
	return value;
}

static long limit_of(struct subject subject, int name)
{
	struct route route = fs_info_route("pathconf", subject, FS_INFO_ALLOWS_O_PATH);
	bool read_only;
	long rc = ROUTE(route,
			ask_limit(fs_info_path(route.served, subject, &read_only), AT_FDCWD, name),
			ask_limit(route.path, subject.fd, name));

	return rc < 0 ? shim_return(rc) : rc - 1;
}

SHIM_EXPORT long pathconf(const char *path, int name)
{
	return limit_of(BY_PATH(path), name);
}

SHIM_EXPORT long fpathconf(int fd, int name)
{
	return fd < 0 ? REAL(fpathconf)(fd, name) : limit_of(BY_FD(fd), name);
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
