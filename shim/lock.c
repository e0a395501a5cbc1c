#include "shim/lock.h"

#include <string.h>
#include <sys/file.h>

#include "cachestore/hash.h"
#include "shim/backing.h"
#include "shim/pool.h"
#include "shim/standin.h"

static bool locks_at_source(const struct file *file)
{
	return file->version.mount->in_place && !file->version.mount->immutable;
}

/* Once its own descriptor is the source's, a file needs no other, unless it has locks there. */
static bool kernel_suffices(const struct file *file)
{
	return !file->version.mount || (file->flags & O_PATH) ||
	       (locks_at_source(file) && file->state >= FILE_SOURCE && !file->lock.fd);
}

static int open_lock_file(void)
{
	char *path = pool_get_text();
	int rc = path ? standin_run_dir(path) : -ENOMEM;

	if (rc == 0) {
		stpcpy(strchr(path, '\0'), "/locks");
		rc = sys_open(path, O_RDWR | O_CREAT | O_CLOEXEC);
	}
	pool_put_text(path);
	return rc;
}

/* Returns our descriptor. -ENOENT: there is nothing to lock, and so nobody to conflict with. */
static int lock_descriptor(struct file *file)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	const struct version *version = &file->version;
	int fd, rc = 0;

	if (file->lock.fd)
		return own_fd(&file->lock);
	fd = locks_at_source(file) ? mount_open_source(version->mount, version->path, flags)
				   : open_lock_file();
	if (fd < 0)
		return mount_error_is_shortage(fd) ? -ENOLCK : -ENOENT;
	guard_lock();
	if (file->lock.fd)
		SYS(close, fd);
	else
		rc = own_adopt(&file->lock, fd);
	guard_unlock();
	return rc < 0 ? -ENOLCK : own_fd(&file->lock);
}

static long lock_byte(struct file *file, int fd, int operation)
{
	const struct version *version = &file->version;
	const uint64_t key =
		cs_hash(&version->entry.id, sizeof(uint64_t), version->mount->dataset.seed);
	struct flock range = { .l_type = F_UNLCK, .l_start = (off_t)(key >> 2), .l_len = 1 };
	const int kind = operation & ~LOCK_NB;
	long rc = 0;

	/* As with flock, a change of kind first lets go. */
	if (atomic_exchange(&file->flock_kind, kind) != kind)
		rc = SYS(fcntl, fd, F_OFD_SETLK, &range);
	if (rc < 0 || kind == LOCK_UN)
		return rc;
	range.l_type = kind == LOCK_SH ? F_RDLCK : F_WRLCK;
	return SYS(fcntl, fd, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &range);
}

static long lock_file(struct file *file, int operation)
{
	const int kind = operation & ~LOCK_NB;
	int fd;

	if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
		return -EINVAL;
	fd = kind == LOCK_UN && !file->lock.fd ? -ENOENT : lock_descriptor(file);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	return locks_at_source(file) ? SYS(flock, fd, operation) : lock_byte(file, fd, operation);
}

long lock_whole(int fd, int operation)
{
	struct file *file = backing_get(fd);
	long rc = !file || kernel_suffices(file) ? SHIM_PASS : lock_file(file, operation);

	file_put(file);
	return rc;
}

static long lock_unopposed(int command, struct flock *range)
{
	if (range->l_type != F_RDLCK && range->l_type != F_WRLCK && range->l_type != F_UNLCK)
		return -EINVAL;
	if (command == F_GETLK || command == F_OFD_GETLK) {
		range->l_type = F_UNLCK;
		return 0;
	}
	return range->l_type == F_WRLCK ? -EBADF : 0;
}

long lock_range(struct file *file, int fd, int command, struct flock *range)
{
	int lock;

	if (kernel_suffices(file))
		return SHIM_PASS;
	if (!range)
		return -EFAULT;
	lock = locks_at_source(file) ? lock_descriptor(file) : -ENOENT;
	if (lock < 0)
		return lock == -ENOENT ? lock_unopposed(command, range) : lock;
	if (range->l_whence == SEEK_CUR)
		SYS(lseek, lock,
		    file_is_held(file) ? (long)file->offset : SYS(lseek, fd, 0, SEEK_CUR),
		    SEEK_SET);
	return SYS(fcntl, lock, command, range);
}
