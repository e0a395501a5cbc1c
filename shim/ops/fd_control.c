/*
 * Serves fcntl and ioctl on the files in the descriptor table.
 *
 * The shim keeps a file's status flags itself, because the kernel knows only those of a placeholder
 * or a copy. The close-on-exec flag belongs to the descriptor, and stays with the kernel. For an
 * fcntl command that the shim does not know, the file is materialized, and the kernel handles it.
 */
#include "shim/ops/fd.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shim/file/database.h"
#include "shim/file/lock.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"
#include "shim/file/refresh.h"

/* The status flags that any real descriptor can have, and that processes share through it. */
#define SHARED_FLAGS (O_APPEND | O_NONBLOCK)
/* The status flags that F_SETFL changes. */
#define SETTABLE_FLAGS (SHARED_FLAGS | O_DIRECT | O_NOATIME)

static int get_flags(const struct file *file, int fd)
{
	long real;

	if (file->state == FILE_VIRTUAL)
		return file->flags;
	/* Another process may share the real descriptor, and may have changed its flags. */
	real = SYS(fcntl, fd, F_GETFL);
	if (real < 0)
		return file->flags;
	return (file->flags & ~SHARED_FLAGS) | (real & SHARED_FLAGS);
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
	if (file->state == FILE_VIRTUAL)
		return 0;
	/* A copy may refuse O_DIRECT or O_NOATIME. Those are only hints, so it can do without. */
	if (SYS(fcntl, fd, F_SETFL, flags & SETTABLE_FLAGS) < 0)
		SYS(fcntl, fd, F_SETFL, flags & SHARED_FLAGS);
	return 0;
}

static bool takes_range_lock(int command)
{
	return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK ||
	       command == F_OFD_SETLKW;
}

/* Call this before F_SETFD. The fd cache can reuse a placeholder only if that changes nothing. */
static void note_descriptor_flags(struct file *file, long flags)
{
	const enum file_placeholder wanted =
		flags & FD_CLOEXEC ? PLACEHOLDER_CLOEXEC : PLACEHOLDER_PLAIN;

	if (file->placeholder != wanted)
		file->placeholder = PLACEHOLDER_CHANGED;
}

/* A range lock on a file that the kernel serves may be a database's; see database.h. */
static void note_range_lock(struct file *file, int fd)
{
	bool was_noted;

	if (file_is_cached(file))
		return;
	was_noted = atomic_exchange(&file->is_lock_file, true);
	if (!was_noted)
		database_note_lock(fd);
}

static long control_file(struct file *file, int fd, int command, long arg)
{
	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
		return fd_duplicate_file(file, fd, command, arg);
	if (file->state == FILE_INHERITED && command != F_SETFL)
		return takes_range_lock(command) ? lock_range_untracked(fd) : SHIM_PASS;
	if (takes_range_lock(command))
		note_range_lock(file, fd);
	/* An ancestor or a writer has a real descriptor, on which the kernel does the rest. */
	if (!file->listed.dataset)
		return SHIM_PASS;
	switch (command) {
	case F_GETFD:
		return SHIM_PASS;
	case F_SETFD:
		note_descriptor_flags(file, arg);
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
		/* A copy is sealed, but an ordinary file has no seals to report. */
		return file_is_served(file) && !(file->flags & O_PATH) ? -EINVAL : SHIM_PASS;
	default:
		materialize_fd(fd);
		return SHIM_PASS;
	}
}

long fd_fcntl(int fd, int command, long arg)
{
	struct file *file;
	long rc;

	/* These work on a placeholder, so a vfork child need not materialize it until it execs. */
	if (critical_in_vfork_child() && (command == F_GETFD || command == F_SETFD))
		return SHIM_PASS;
	file = refresh_get_file(fd);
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
	int value;

	switch (request) {
	case FIOCLEX:
	case FIONCLEX:
		file->placeholder = PLACEHOLDER_CHANGED;
		return SYS(fcntl, fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0);
	case FIONREAD:
		if (!arg)
			return -EFAULT;
		if (file_is_dir(file))
			return -ENOTTY;
		value = (int)(file->listed.entry.size - offset_tell(file, fd));
		/* The kernel accepts an argument that is not aligned, and Python passes one. */
		memcpy(arg, &value, sizeof(value));
		return 0;
	case FS_IOC_FIEMAP:
		return -EOPNOTSUPP;
	default:
		return -ENOTTY;
	}
}

/* Serves FIONBIO, which is another way to set or clear O_NONBLOCK. */
static long set_nonblocking(struct file *file, int fd, bool nonblocking)
{
	int flags = get_flags(file, fd) & ~O_NONBLOCK;

	if (nonblocking)
		flags |= O_NONBLOCK;
	return set_flags(file, fd, flags);
}

/* A clone would get a file's bytes unchecked, if at all. EXDEV makes a program copy it instead. */
static long refuse_clone(int from)
{
	struct file *file = refresh_get_file(from);
	const bool is_refused = file_is_virtual(file) || file_checks_blocks(file);

	file_put(file);
	return is_refused ? -EXDEV : SHIM_PASS;
}

/* The extents and the size of the cache's copy are not to be trusted; see offset_seek_large(). */
static bool asks_layout_of_large(const struct file *file, unsigned command)
{
	return file_checks_blocks(file) && (command == FS_IOC_FIEMAP || command == FIONREAD);
}

long fd_ioctl(int fd, unsigned long request, void *arg)
{
	/* The kernel looks at only the lower 32 bits of the request. */
	const unsigned command = (unsigned)request;
	struct file *file;
	long rc = SHIM_PASS;

	/* Here `fd` is the destination, and the argument has the file to be cloned. */
	if (command == FICLONE)
		return refuse_clone((int)(long)arg);
	if (command == FICLONERANGE && arg && fd_table_file_limit() > 0)
		return refuse_clone((int)((const struct file_clone_range *)arg)->src_fd);

	file = refresh_get_file(fd);
	if (file && file->listed.dataset && command == FIONBIO && arg)
		rc = set_nonblocking(file, fd, memcmp(arg, &(int){ 0 }, sizeof(int)) != 0);
	else if (file_is_virtual(file) || asks_layout_of_large(file, command))
		rc = ioctl_virtual(file, fd, command, arg);
	file_put(file);
	return rc;
}
