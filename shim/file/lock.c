#include "shim/file/lock.h"

#include <string.h>
#include <sys/file.h>

#include "cachestore/host/base/hash.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/live.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"
#include "shim/file/refresh.h"

static bool locks_at_source(const struct file *file)
{
	const struct dataset *dataset = file->version.dataset;

	/* A program that inherits a directory in place has the source's, as has a writer. */
	return dataset->in_place &&
	       (!dataset->immutable || file_is_dir(file) || file->state == FILE_PASSTHROUGH);
}

/* Once its own descriptor is the source's, a file needs no other, unless it has locks there. */
static bool kernel_suffices(const struct file *file)
{
	return !file->version.dataset || (file->flags & O_PATH) ||
	       (locks_at_source(file) && file->state >= FILE_SOURCE && !file->lock_fd.fd);
}

static int open_local_lock_file(void)
{
	char *path = slab_get_text();
	int rc = path ? stub_dir_run_dir(path) : -ENOMEM;

	if (rc == 0) {
		stpcpy(strchr(path, '\0'), "/locks");
		rc = sys_open(path, O_RDWR | O_CREAT | O_CLOEXEC);
	}
	slab_put_text(path);
	return rc;
}

/* -ENOENT: the source has no such file to lock. */
static int open_at_source(const struct version *version)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	const int fd = source_dir_open(version->dataset, version->path, flags);

	if (fd >= 0 || dataset_error_is_shortage(fd))
		return fd;
	return live_source_is_gone(version->dataset, &version->entry, version->path) ||
			       fd == -ENOTDIR
		       ? -ENOENT
		       : fd;
}

/* Returns our descriptor, or -ENOLCK. */
static int ensure_lock_fd(struct file *file)
{
	bool is_local;
	int fd, rc = 0;

	if (file->lock_fd.fd)
		return cs_private_fd_get(&file->lock_fd);
	fd = locks_at_source(file) ? open_at_source(&file->version) : -ENOENT;
	is_local = fd == -ENOENT;
	if (is_local)
		fd = open_local_lock_file();
	if (fd < 0)
		return -ENOLCK;
	critical_lock();
	if (file->lock_fd.fd) {
		SYS(close, fd);
	} else {
		file->lock_is_local = is_local;
		rc = private_fd_adopt(&file->lock_fd, fd);
	}
	critical_unlock();
	return rc < 0 ? -ENOLCK : cs_private_fd_get(&file->lock_fd);
}

/* Whoever had the lock before may have changed the file. */
static long check_if_granted(struct file *file, long rc)
{
	const struct version *version = &file->version;
	struct stat st;

	if (rc < 0 || !file_is_served(file) || !live_applies_to(version->dataset))
		return rc;
	if (live_stat(cs_private_fd_get(&file->lock_fd), "", &st, AT_EMPTY_PATH) == 0 &&
	    live_matches(&version->entry, &st))
		return rc;
	log_debug("'%s' is locked and has changed: reading on from the source", version->path);
	if (version->entry.flags & CS_ENTRY_BULK)
		dirty_mark_changed(version->dataset,
				   cs_path_id(version->path + version->dataset->prefix_length));
	materialize_from_lock(file);
	return rc;
}

static long flock_locally(struct file *file, int fd, int operation)
{
	const struct version *version = &file->version;
	const uint64_t key =
		cs_hash(&version->entry.id, sizeof(uint64_t), version->dataset->stored.seed);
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

static long flock_file(struct file *file, int operation)
{
	const int kind = operation & ~LOCK_NB;
	int fd;

	if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
		return -EINVAL;
	if (kind == LOCK_UN && !file->lock_fd.fd)
		return 0;
	fd = ensure_lock_fd(file);
	if (fd < 0)
		return fd;
	if (file->lock_is_local)
		return flock_locally(file, fd, operation);
	if (kind == LOCK_UN)
		return SYS(flock, fd, operation);
	return check_if_granted(file, SYS(flock, fd, operation));
}

static bool is_stub_dir(int fd, const struct stat *st)
{
	char *path = stub_dir_has_mode(st->st_mode) ? slab_get_text() : NULL;
	const bool found = path && tagged_fd_kernel_path(fd, path) && stub_dir_is_named(path);

	slab_put_text(path);
	return found;
}

/* The kernel would grant a lock on a copy, which nobody else has. */
static long refuse_copy(int fd)
{
	struct stat st;

	if (sys_fstat(fd, &st) < 0 || !(is_stub_dir(fd, &st) || identity_recover(fd, &st)))
		return SHIM_PASS;
	log_warn("cannot lock descriptor %d: it is an inherited copy of a cached file, so the lock "
		 "would exclude nobody (lock the file by its name, as in 'flock FILE COMMAND')",
		 fd);
	return -ENOLCK;
}

long lock_whole(int fd, int operation)
{
	struct file *file = refresh_get(fd);
	long rc = SHIM_PASS;

	if (file && !kernel_suffices(file))
		rc = flock_file(file, operation);
	else if (!file && (operation & (LOCK_SH | LOCK_EX)) && catalog_poll())
		rc = refuse_copy(fd);
	file_put(file);
	return rc;
}

static long lock_range_uncontended(int command, struct flock *range)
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

	live_note_range_lock();
	if (kernel_suffices(file))
		return SHIM_PASS;
	if (!range)
		return -EFAULT;
	if (!locks_at_source(file))
		return lock_range_uncontended(command, range);
	lock = ensure_lock_fd(file);
	if (lock < 0 || file->lock_is_local)
		return lock < 0 ? lock : lock_range_uncontended(command, range);
	if (range->l_whence == SEEK_CUR)
		SYS(lseek, lock, offset_tell(file, fd), SEEK_SET);
	if (command == F_GETLK || command == F_OFD_GETLK || range->l_type == F_UNLCK)
		return SYS(fcntl, lock, command, range);
	file->has_range_lock = true;
	return check_if_granted(file, SYS(fcntl, lock, command, range));
}

long lock_range_untracked(int fd)
{
	return catalog_poll() & CATALOG_HAS_IN_PLACE ? refuse_copy(fd) : SHIM_PASS;
}

void lock_keep_through_exec(int fd)
{
	struct file *file = refresh_get(fd);

	if (file && file->lock_fd.fd) {
		/* A pinned job must not be handed the source's bytes. */
		const bool hands_over =
			!file->lock_is_local && live_applies_to(file->version.dataset);

		if (hands_over)
			materialize_from_lock(file);
		/* A range lock would end with the close of any descriptor of the file. */
		if (!hands_over || file->has_range_lock)
			SYS(fcntl, cs_private_fd_get(&file->lock_fd), F_SETFD, 0);
	}
	file_put(file);
}
