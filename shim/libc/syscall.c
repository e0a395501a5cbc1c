/* syscall(), by which programs make the calls that their libc was too old to have. */
#include "shim/libc/syscall.h"

#include <sched.h>
#include <unistd.h>

#include "shim/base/linux.h"
#include "shim/file/lock.h"
#include "shim/libc/libc.h"
#include "shim/ops/attr.h"
#include "shim/ops/change.h"
#include "shim/ops/cwd.h"
#include "shim/ops/dir.h"
#include "shim/ops/fd.h"
#include "shim/ops/fs_info.h"
#include "shim/ops/map.h"
#include "shim/ops/namespace.h"
#include "shim/ops/open.h"
#include "shim/ops/openat2.h"
#include "shim/ops/process.h"
#include "shim/ops/read.h"
#include "shim/ops/sendfile.h"

long syscall_forward(long number, const long *a)
{
	if (REAL_IS_KNOWN(syscall))
		return SHIM_RESULT(REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]));
	return sys_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static long fork_by(long number, const long *a)
{
	long child;

	process_before_fork();
	child = syscall_forward(number, a);
	process_after_fork();
	return child;
}

/* With a stack of its own, a child could not return from here in any case. */
static long clone_by(long number, const long *a, uint64_t flags)
{
	return flags & (CLONE_VM | CLONE_SETTLS) ? SHIM_PASS : fork_by(number, a);
}

/* Its arguments start with the flags. A program may try it with none, to see that it exists. */
static long clone_by_arguments(const long *a)
{
	const uint64_t *arguments = P(0);

	if (!arguments || (size_t)N(1) < sizeof(*arguments))
		return SHIM_PASS;
	fd_cache_close_all(); /* for a descriptor on the child */
	return clone_by(LINUX_clone3, a, *arguments);
}

/* clang-format off */

static long call_on_descriptor(long number, const long *a)
{
	switch (number) {
	case SYS_close:		return fd_close(N(0));
	case SYS_close_range:	return fd_close_range(N(0), N(1), N(2));
	case SYS_dup:		return fd_control(N(0), F_DUPFD, 0);
	case SYS_dup3:		return fd_duplicate_to(N(0), N(1), N(2), false);
	case SYS_fcntl:		return fd_control(N(0), N(1), N(2));
	case SYS_ioctl:		return fd_ioctl(N(0), N(1), P(2));
	case SYS_flock:		return lock_whole(N(0), N(1));
	case SYS_read:		return read_bytes(N(0), P(1), N(2), NULL);
	case SYS_pread64:	return read_bytes(N(0), P(1), N(2), &a[3]);
	case SYS_readv:		return read_vector(N(0), P(1), N(2), NULL);
	case SYS_preadv:	return read_vector(N(0), P(1), N(2), &a[3]);
	case SYS_preadv2:	return read_vector(N(0), P(1), N(2), N(3) == -1 ? NULL : &a[3]);
	case SYS_lseek:		return read_seek(N(0), N(1), N(2));
	case SYS_fadvise64:	return read_advise(N(0), N(2), N(3));
	case SYS_sendfile:	return sendfile_copy(N(0), N(1), P(2), N(3));
	case SYS_splice:	return sendfile_splice(N(0), P(1), N(2), P(3), N(4), N(5));
	case SYS_copy_file_range: return sendfile_copy_range(N(0), P(1), N(2), P(3), N(4), N(5));
	case SYS_mmap:		return map_file(P(0), N(1), N(2), N(3), N(4), N(5));
	case SYS_mremap:	return map_check_resize(P(0), N(1), N(2));
	case SYS_remap_file_pages: return map_check_rearrange(P(0));
	case SYS_getdents64:	return dir_read(N(0), P(1), (unsigned)N(2));
	case SYS_fstat:		return attr_fstat(N(0), P(1));
	case SYS_fstatfs:	return fs_info_statfs(BY_FD(N(0)), P(1));
	case SYS_fgetxattr:	return fs_info_get_xattr(BY_FD(N(0)), P(1), P(2), N(3));
	case SYS_flistxattr:	return fs_info_list_xattrs(BY_FD(N(0)), P(1), N(2));
	case SYS_fsetxattr:	return fs_info_set_xattr(BY_FD(N(0)), P(1), P(2), N(3), N(4));
	case SYS_fremovexattr:	return fs_info_remove_xattr(BY_FD(N(0)), P(1));
	case SYS_fchmod:	return change_mode_of(N(0), N(1));
	case SYS_fchown:	return change_owner_of(N(0), N(1), N(2));
	case SYS_fchdir:	return cwd_change_to(N(0));
	case SYS_ftruncate:	return fd_fixed_result(N(0), -EINVAL);
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_sync_file_range:
	case SYS_syncfs:	return fd_fixed_result(N(0), 0);
	case SYS_readahead:	return read_ahead(N(0));
	case SYS_epoll_ctl:	return fd_fixed_result(N(2), -EPERM);
	case SYS_bind:		return change_bind(N(0), P(1), N(2));
	case SYS_setns:		return namespace_enter(N(0), N(1));
	default:		return SHIM_PASS;
	}
}

static long call_on_path(long number, const long *a)
{
	switch (number) {
	case SYS_openat:	return open_at(N(0), P(1), N(2), N(3));
	case SYS_openat2:	return openat2_open(N(0), P(1), P(2), N(3));
	case SYS_newfstatat:	return attr_stat(N(0), P(1), P(2), N(3));
	case SYS_statx:		return attr_statx(N(0), P(1), N(2), N(3), P(4));
	case SYS_faccessat:	return attr_access(N(0), P(1), N(2), 0);
	case SYS_faccessat2:	return attr_access(N(0), P(1), N(2), N(3));
	case SYS_readlinkat:	return attr_readlink(N(0), P(1), P(2), N(3));
	case SYS_statfs:	return fs_info_statfs(BY_PATH(P(0)), P(1));
	case SYS_getxattr:	return fs_info_get_xattr(BY_PATH(P(0)), P(1), P(2), N(3));
	case SYS_lgetxattr:	return fs_info_get_xattr(BY_LINK(P(0)), P(1), P(2), N(3));
	case SYS_listxattr:	return fs_info_list_xattrs(BY_PATH(P(0)), P(1), N(2));
	case SYS_llistxattr:	return fs_info_list_xattrs(BY_LINK(P(0)), P(1), N(2));
	case SYS_setxattr:	return fs_info_set_xattr(BY_PATH(P(0)), P(1), P(2), N(3), N(4));
	case SYS_lsetxattr:	return fs_info_set_xattr(BY_LINK(P(0)), P(1), P(2), N(3), N(4));
	case SYS_removexattr:	return fs_info_remove_xattr(BY_PATH(P(0)), P(1));
	case SYS_lremovexattr:	return fs_info_remove_xattr(BY_LINK(P(0)), P(1));
	case SYS_inotify_add_watch: return fs_info_add_watch(N(0), P(1), N(2));
	case SYS_name_to_handle_at: return fs_info_name_to_handle(N(0), P(1), P(2), P(3), N(4));
	case SYS_chdir:		return cwd_change(P(0));
	case SYS_getcwd:	return P(0) ? cwd_get(P(0), N(1)) : SHIM_PASS;
	case SYS_mkdirat:	return change_mkdir(N(0), P(1), N(2));
	case SYS_mknodat:	return change_mknod(N(0), P(1), N(2), (unsigned)N(3));
	case SYS_symlinkat:	return change_symlink(P(0), N(1), P(2));
	case SYS_linkat:	return change_link(N(0), P(1), N(2), P(3), N(4));
	case SYS_unlinkat:	return change_unlink(N(0), P(1), N(2));
	case SYS_renameat2:	return change_rename(N(0), P(1), N(2), P(3), N(4));
	case SYS_truncate:	return change_truncate(P(0), N(1));
	case SYS_fchmodat:	return change_mode(N(0), P(1), N(2), 0);
	case SYS_fchownat:	return change_owner(N(0), P(1), N(2), N(3), N(4));
	case SYS_utimensat:	return change_times(N(0), P(1), P(2), N(3));
	case SYS_execve:	return process_exec(AT_FDCWD, P(0), P(1), P(2), 0);
	case SYS_execveat:	return process_exec(N(0), P(1), P(2), P(3), N(4));
	case SYS_clone:		return clone_by(number, a, N(0));
	case LINUX_clone3:	return clone_by_arguments(a);
	case SYS_mount:		return namespace_mount(P(0), P(1), P(2), N(3), P(4));
	case LINUX_move_mount:	return namespace_move_mount(N(0), P(1), N(2), P(3), N(4));
	case SYS_umount2:	return namespace_unmount(P(0), N(1));
	case SYS_chroot:	return namespace_chroot(P(0));
	case SYS_pivot_root:	return namespace_pivot_root(P(0), P(1));
	default:		return SHIM_PASS;
	}
}

/* The calls that newer architectures never had. */
static long call_of_old(long number, const long *a)
{
	switch (number) {
#ifdef SYS_renameat
	case SYS_renameat:	return change_rename(N(0), P(1), N(2), P(3), 0);
#endif
#ifdef SYS_open
	case SYS_open:		return open_at(AT_FDCWD, P(0), N(1), N(2));
	case SYS_creat:		return open_at(AT_FDCWD, P(0), O_WRONLY | O_CREAT | O_TRUNC, N(1));
	case SYS_dup2:		return fd_duplicate_to(N(0), N(1), 0, true);
	case SYS_stat:		return attr_stat(AT_FDCWD, P(0), P(1), 0);
	case SYS_lstat:		return attr_stat(AT_FDCWD, P(0), P(1), AT_SYMLINK_NOFOLLOW);
	case SYS_access:	return attr_access(AT_FDCWD, P(0), N(1), 0);
	case SYS_readlink:	return attr_readlink(AT_FDCWD, P(0), P(1), N(2));
	case SYS_mkdir:		return change_mkdir(AT_FDCWD, P(0), N(1));
	case SYS_mknod:		return change_mknod(AT_FDCWD, P(0), N(1), (unsigned)N(2));
	case SYS_symlink:	return change_symlink(P(0), AT_FDCWD, P(1));
	case SYS_link:		return change_link(AT_FDCWD, P(0), AT_FDCWD, P(1), 0);
	case SYS_unlink:	return change_unlink(AT_FDCWD, P(0), 0);
	case SYS_rmdir:		return change_unlink(AT_FDCWD, P(0), AT_REMOVEDIR);
	case SYS_rename:	return change_rename(AT_FDCWD, P(0), AT_FDCWD, P(1), 0);
	case SYS_chmod:		return change_mode(AT_FDCWD, P(0), N(1), 0);
	case SYS_chown:		return change_owner(AT_FDCWD, P(0), N(1), N(2), 0);
	case SYS_lchown:	return change_owner(AT_FDCWD, P(0), N(1), N(2), AT_SYMLINK_NOFOLLOW);
	case SYS_utimes:	return change_coarse_times(AT_FDCWD, P(0), P(1), 0);
	case SYS_futimesat:	return change_coarse_times(N(0), P(1), P(2), 0);
	case SYS_utime:		return change_whole_seconds(P(0), P(1));
	case SYS_getdents:	return dir_read_old(N(0), P(1), (unsigned)N(2));
	case SYS_fork:		return fork_by(number, a);
#endif
	default:		return SHIM_PASS;
	}
}

/* clang-format on */

long syscall_make(long number, const long *a)
{
	long rc = SHIM_PASS;

	/* Threads call futex all the time, and it has nothing to do with files. */
	if (!critical_is_inside() && number != SYS_futex) {
		/*
		 * Another preload's wrapper may make its call through here. Sent on to the next
		 * wrapper, the call would come round again, so from here on it goes to the kernel.
		 */
		const bool outer = real_bypassed;

		real_bypassed = true;
		rc = call_on_descriptor(number, a);
		if (rc == SHIM_PASS)
			rc = call_on_path(number, a);
		if (rc == SHIM_PASS)
			rc = call_of_old(number, a);
		/* Many of the rest make descriptors. */
		if (rc == SHIM_PASS) {
			fd_cache_close_all();
			rc = syscall_adapt(number, a);
		}
		real_bypassed = outer;
	}
	return shim_return(rc == SHIM_PASS ? syscall_forward(number, a) : rc);
}

SHIM_EXPORT long syscall(long number, ...)
{
	long a[SYSCALL_ARGUMENTS];
	va_list args;

	va_start(args, number);
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		a[i] = va_arg(args, long);
	va_end(args);
	return syscall_make(number, a);
}
