#include "shim/ops/fd.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/file/database.h"
#include "shim/file/lock.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"
#include "shim/file/refresh.h"

#define SHARED_FLAGS (O_APPEND | O_NONBLOCK)
#define SETTABLE_FLAGS (SHARED_FLAGS | O_DIRECT | O_NOATIME)

/* A real descriptor may be shared with another process, which may have changed them. */
static int get_flags(const struct file *file, int fd)
{
	const long real = file->state == FILE_VIRTUAL ? -1 : SYS(fcntl, fd, F_GETFL);

	return real < 0 ? file->flags : (file->flags & ~SHARED_FLAGS) | (real & SHARED_FLAGS);
}

static long set_flags(struct file *file, int fd, int flags)
{
	if (file->flags & O_PATH)
		return -EBADF;
	if (file_is_dir(file) && (flags & O_DIRECT))
		return -EINVAL;
	file->flags = (file->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
	if (file->shared)
		file->shared->flags = file->flags;
	/* A copy may not take them all. The rest are only hints. */
	if (file->state != FILE_VIRTUAL && SYS(fcntl, fd, F_SETFL, flags & SETTABLE_FLAGS) < 0)
		SYS(fcntl, fd, F_SETFL, flags & SHARED_FLAGS);
	return 0;
}

static bool takes_range_lock(int command)
{
	return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	       command == F_OFD_SETLKW;
}

static long control_file(struct file *file, int fd, int command, long arg)
{
	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		return fd_duplicate_file(file, fd, command, arg);
	if (takes_range_lock(command) && !file_is_cached(file) &&
	    !atomic_exchange(&file->is_lock_file, true))
		database_note_lock(fd);
	if (!file->version.dataset)
		return SHIM_PASS;
	switch (command) {
	case F_GETFD:
		return SHIM_PASS;
	case F_SETFD:
		if (file->placeholder !=
		    (arg & FD_CLOEXEC ? PLACEHOLDER_CLOEXEC : PLACEHOLDER_PLAIN))
			file->placeholder = PLACEHOLDER_CHANGED;
		return SHIM_PASS;
	case F_GETFL:
		return get_flags(file, fd);
	case F_SETFL:
		return set_flags(file, fd, (int)arg);
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return lock_range(file, fd, command, (struct flock *)arg);
	case F_GET_SEALS:
		return file_is_served(file) && !(file->flags & O_PATH) ? -EINVAL : SHIM_PASS;
	default:
		materialize_fd(fd);
		return SHIM_PASS;
	}
}

long fd_control(int fd, int command, long arg)
{
	struct file *file;
	long rc;

	/* A vfork child's placeholder takes these, and is dealt with at the exec. */
	if (critical_in_vfork_child() && (command == F_GETFD || command == F_SETFD))
		return SHIM_PASS;
	file = refresh_get(fd);
	rc = file_peek(fd) & FD_TABLE_PRIVATE ? -EBADF : SHIM_PASS;
	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		fd_cache_close_all();
	if (file)
		rc = control_file(file, fd, command, arg);
	else if (rc == SHIM_PASS && takes_range_lock(command))
		rc = lock_range_untracked(fd);
	file_put(file);
	return rc;
}

static long ioctl_virtual(struct file *file, int fd, unsigned request, void *arg)
{
	switch (request) {
	case FIOCLEX:
	case FIONCLEX:
		file->placeholder = PLACEHOLDER_CHANGED;
		return SYS(fcntl, fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0);
	case FIONREAD:
		if (file_is_dir(file) || !arg)
			return arg ? -ENOTTY : -EFAULT;
		*(int *)arg = (int)(file->version.entry.size - offset_tell(file, fd));
		return 0;
	case FS_IOC_FIEMAP:
		return -EOPNOTSUPP;
	default:
		return -ENOTTY;
	}
}

long fd_ioctl(int fd, unsigned long request, void *arg)
{
	struct file *file;
	long rc = SHIM_PASS;

	/* That tells a program to copy instead. */
	if ((unsigned)request == FICLONE)
		return fd_fixed_result((int)(long)arg, -EXDEV);
	if ((unsigned)request == FICLONERANGE && arg && fd_table_file_limit() > 0)
		return fd_fixed_result((int)((const struct file_clone_range *)arg)->src_fd, -EXDEV);

	file = refresh_get(fd);
	if (file && file->version.dataset && (unsigned)request == FIONBIO && arg)
		rc = set_flags(file, fd,
			       (get_flags(file, fd) & ~O_NONBLOCK) |
				       (*(int *)arg ? O_NONBLOCK : 0));
	else if (file_is_virtual(file))
		rc = ioctl_virtual(file, fd, request, arg);
	file_put(file);
	return rc;
}
