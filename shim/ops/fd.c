#include "shim/ops/fd.h"

#include <linux/close_range.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/file/database.h"
#include "shim/file/lock.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"
#include "shim/file/refresh.h"
#include "shim/path/dirty_marks.h"

#define HIGH_FD_MIN 256
#define SHARED_FLAGS (O_APPEND | O_NONBLOCK)
#define SETTABLE_FLAGS (SHARED_FLAGS | O_DIRECT | O_NOATIME)

/* A file that has another name than it was opened by may have been renamed behind our back. */
static void close_writer(const struct file *file, int fd)
{
	if (dirty_marks_hash_name(fd) == file->name_hash)
		return;
	dirty_marks_set_for_descriptor(fd);
	file_put(file_remove(fd));
}

static bool is_private(int fd)
{
	const uintptr_t value = fd_table_read(fd);

	return (value & FD_TABLE_PRIVATE) && !fd_table_is_cached(value);
}

/* A vfork child just closes a placeholder, but may yet need the shim's own descriptors. */
static uintptr_t peek_to_close(int fd)
{
	if (critical_in_vfork_child())
		return is_private(fd) && !critical_is_inside() ? FD_TABLE_PRIVATE : 0;
	return file_peek(fd);
}

long fd_close(int fd)
{
	const uintptr_t value = peek_to_close(fd);
	enum file_placeholder placeholder;
	struct file *file;
	long rc = 0;

	if (value & FD_TABLE_PRIVATE)
		return -EBADF;
	if (!value) {
		fd_cache_note_closing(fd);
		return SHIM_PASS;
	}
	file = file_remove(fd);
	if (file && file->state == FILE_WRITER)
		close_writer(file, fd);
	placeholder = file ? file->placeholder : PLACEHOLDER_CHANGED;
	if (placeholder == PLACEHOLDER_CHANGED)
		rc = SYS(close, fd_cache_note_closing(fd));
	else
		fd_cache_put(fd, placeholder == PLACEHOLDER_CLOEXEC);
	file_put(file);
	return rc;
}

/* The placeholder under a file's number is no longer as it was made. */
static void forbid_reuse(int fd)
{
	struct file *file = critical_in_vfork_child() ? NULL : file_get(fd);

	if (file)
		file->placeholder = PLACEHOLDER_CHANGED;
	file_put(file);
}

/* Closes the files in the range, and has the kernel close what lies between our own. */
static long close_around_private(unsigned first, unsigned last, int flags)
{
	const bool edits_table = !critical_in_vfork_child();
	const unsigned limit = fd_table_limit();
	long rc = 0;

	for (unsigned fd = first; fd <= last && fd < limit; fd++) {
		struct file *file = edits_table ? file_remove((int)fd) : NULL;

		if (file) {
			SYS(close, fd);
			file_put(file);
		} else if (is_private((int)fd)) {
			if (first < fd && rc == 0)
				rc = SYS(close_range, first, fd - 1, flags);
			first = fd + 1;
		}
	}
	return first <= last && rc == 0 ? SYS(close_range, first, last, flags) : rc;
}

long fd_close_range(unsigned first, unsigned last, int flags)
{
	long rc;

	fd_cache_close_all();
	for (unsigned fd = first;
	     (flags & CLOSE_RANGE_CLOEXEC) && fd <= last && fd < (unsigned)fd_table_file_limit();
	     fd++)
		forbid_reuse((int)fd);
	if (first > last || (flags & ~CLOSE_RANGE_UNSHARE))
		return SYS(close_range, first, last, flags);
	fd_cache_note_closing((int)first);
	critical_lock();
	rc = close_around_private(first, last, flags);
	critical_unlock();
	return rc;
}

/* Enters `copy`, a new duplicate of the file's number, or passes its error on. Needs the lock. */
static long enter_duplicate(struct file *file, long copy)
{
	fd_table_cell *cell;

	if (copy < 0)
		return copy;
	cell = fd_table_ensure((int)copy, false);
	if (!cell) {
		SYS(close, copy);
		return -ENOMEM;
	}
	file_put(file_remove((int)copy));
	file->duplicated = true;
	file->placeholder = PLACEHOLDER_CHANGED;
	file->refs++;
	*cell = (uintptr_t)file;
	return copy;
}

/* libc reads the standard descriptors by itself. */
static long materialize_if_standard(long copy)
{
	if (copy >= 0 && copy <= STDERR_FILENO)
		materialize_fd((int)copy);
	return copy;
}

static long duplicate(struct file *file, int fd, int command, long lowest)
{
	long copy;

	critical_lock();
	do
		copy = enter_duplicate(file, SYS(fcntl, fd, command, lowest));
	while (copy == -EMFILE && packs_drop_idle());
	critical_unlock();
	return materialize_if_standard(copy);
}

long fd_duplicate_to(int from, int to, int flags, bool like_dup2)
{
	struct file *file, *replaced = NULL;
	long rc;

	if (critical_in_vfork_child() && is_private(to))
		inherit_all_in_vfork_child();
	if (!file_peek(from) && (critical_in_vfork_child() || !file_peek(to)))
		return SHIM_PASS;
	if (from == to && !like_dup2)
		return -EINVAL;
	if (file_peek(from) & FD_TABLE_PRIVATE)
		return -EBADF;
	if (from == to)
		return to;

	file = file_get(from);
	critical_lock();
	private_fd_vacate(to);
	rc = SYS(dup3, from, to, flags);
	if (rc >= 0)
		replaced = file_remove(to);
	if (file)
		rc = enter_duplicate(file, rc);
	critical_unlock();
	file_put(replaced);
	file_put(file);
	return materialize_if_standard(rc);
}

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
		return duplicate(file, fd, command, arg);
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

int fd_move_up(int fd)
{
	long high = fd_control(fd, F_DUPFD_CLOEXEC, HIGH_FD_MIN);

	if (high == SHIM_PASS)
		high = SYS(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD_MIN);
	if (high < 0)
		return fd;
	if (fd_close(fd) == SHIM_PASS)
		SYS(close, fd);
	fd_cache_close_all();
	return (int)high;
}

long fd_fixed_result(int fd, long result)
{
	struct file *file = refresh_get(fd);
	bool is_virtual = file_is_virtual(file);

	file_put(file);
	return is_virtual ? result : SHIM_PASS;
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
