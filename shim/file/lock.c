/*
 * Takes the program's locks on the files of a dataset.
 *
 * A lock on a placeholder or a copy would exclude nobody. So each lock is taken on a second,
 * private descriptor, the file's `lock_fd`, while the bytes still come from the cache. That
 * descriptor is on one of two files:
 *
 *  - For a dataset in place, it is on the source's file, where writers and other nodes see the
 *    lock. Once a lock is granted the file is checked, and if it has changed, the program goes on
 *    reading from that descriptor.
 *  - A mapped or immutable dataset has no writer to exclude, and neither has one whose source is
 *    gone. There a range lock is granted without locking anything. Only flock is real, because
 *    readers use it among themselves. It locks one byte of a local run-time file, at an offset that
 *    is a hash of the file's identity.
 */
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

/*
 * Whether the file's locks belong on the source. Even in an immutable dataset, those of a directory
 * or of a written file do: a program that inherits the directory has the source's descriptor, as
 * has a writer, and all must lock the same file.
 */
static bool locks_at_source(const struct file *file)
{
	const struct dataset *dataset = file->listed.dataset;

	if (!dataset->in_place)
		return false;
	return !dataset->immutable || file_is_dir(file) || file->state == FILE_PASSTHROUGH;
}

/* Whether a lock can simply be taken on the program's own descriptor. */
static bool kernel_suffices(const struct file *file)
{
	if (!file->listed.dataset || (file->flags & O_PATH))
		return true;
	/* A descriptor on the source needs no second one, unless that has locks already. */
	return locks_at_source(file) && file->state >= FILE_SOURCE && !file_has_lock_fd(file);
}

/* Opens the run-time file in which the user's processes on this node lock single bytes. */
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

/*
 * Opens the source's file to lock it. Returns -ENOENT if the source has no such file, or is gone.
 */
static int open_at_source(const struct listed_file *listed)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	const int fd = source_dir_open(listed->dataset, listed->path, flags);

	if (fd >= 0 || dataset_error_is_shortage(fd))
		return fd;
	if (live_source_is_gone(listed->dataset, &listed->entry, listed->path) || fd == -ENOTDIR)
		return -ENOENT;
	return fd;
}

/*
 * Returns the number of the file's `lock_fd`, and opens that at the first call. Fails with -ENOLCK.
 */
static int ensure_lock_fd(struct file *file)
{
	bool is_local;
	int fd, rc = 0;

	if (file_has_lock_fd(file))
		return cs_private_fd_get(&file->lock_fd);
	fd = locks_at_source(file) ? open_at_source(&file->listed) : -ENOENT;
	is_local = fd == -ENOENT;
	if (is_local)
		fd = open_local_lock_file();
	if (fd < 0)
		return -ENOLCK;

	/* The open may wait for the source, so it ran unlocked, and another thread may have won. */
	critical_lock();
	if (file_has_lock_fd(file)) {
		SYS(close, fd);
	} else {
		file->lock_is_local = is_local;
		rc = private_fd_adopt(&file->lock_fd, fd);
	}
	critical_unlock();
	return rc < 0 ? -ENOLCK : cs_private_fd_get(&file->lock_fd);
}

/*
 * Takes the result of a request for a lock at the source, and returns it. Whoever had the lock
 * before may have changed the file. If so, this switches the file to the source, so that the
 * program sees the change.
 */
static long check_if_granted(struct file *file, long rc)
{
	const struct listed_file *listed = &file->listed;
	struct stat st;

	if (rc < 0 || !file_is_served(file) || !live_applies_to(listed->dataset))
		return rc;
	if (live_stat(cs_private_fd_get(&file->lock_fd), "", &st, AT_EMPTY_PATH) == 0 &&
	    live_matches(&listed->entry, &st))
		return rc;
	log_debug("'%s' is locked and has changed: reading on from the source", listed->path);
	if (listed->entry.flags & CS_ENTRY_BULK)
		dirty_mark_changed(listed->dataset,
				   cs_path_id(listed->path + listed->dataset->prefix_length));
	materialize_from_lock(file);
	return rc;
}

/*
 * Imitates flock with a range lock on one byte of the local lock file. Like flock, an OFD lock
 * belongs to the open file description, and not to the process.
 */
static long flock_locally(struct file *file, int fd, int operation)
{
	const struct listed_file *listed = &file->listed;
	const uint64_t key =
		cs_hash(&listed->entry.id, sizeof(uint64_t), listed->dataset->stored.seed);
	/* The shift keeps the byte well within the range of an off_t. */
	struct flock range = { .l_type = F_UNLCK, .l_start = (off_t)(key >> 2), .l_len = 1 };
	const int kind = operation & ~LOCK_NB;
	const int old_kind = atomic_exchange(&file->flock_kind, kind);
	long rc = 0;

	/* flock converts a lock by releasing it first, which a range lock would not do. */
	if (old_kind != kind)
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
	if (kind == LOCK_UN && !file_has_lock_fd(file))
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
	const bool found = path && tagged_fd_kernel_path(fd, path) && stub_dir_is_path(path);

	slab_put_text(path);
	return found;
}

/*
 * Refuses a lock on an inherited copy or stub directory. The kernel would grant it, but it would
 * exclude nobody who locks the real file. Returns SHIM_PASS for any other descriptor.
 */
static long refuse_copy(int fd)
{
	struct stat st;

	if (sys_fstat(fd, &st) < 0)
		return SHIM_PASS;
	if (!is_stub_dir(fd, &st) && !identity_recover(fd, &st))
		return SHIM_PASS;
	log_warn("cannot lock descriptor %d: it is an inherited copy of a cached file, so the lock "
		 "would exclude nobody (lock the file by its name, as in 'flock FILE COMMAND')",
		 fd);
	return -ENOLCK;
}

long lock_flock(int fd, int operation)
{
	struct file *file = refresh_get_file(fd);
	const bool is_own = file && file->state != FILE_INHERITED;
	long rc = SHIM_PASS;

	if (is_own && !kernel_suffices(file))
		rc = flock_file(file, operation);
	else if (!is_own && (operation & (LOCK_SH | LOCK_EX)) && catalog_poll())
		rc = refuse_copy(fd);
	file_put(file);
	return rc;
}

/*
 * Handles a range lock as the kernel would if nobody else had one. A write lock fails with EBADF,
 * because the descriptor is read-only.
 */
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
	if (lock < 0)
		return lock;
	if (file->lock_is_local)
		return lock_range_uncontended(command, range);

	/* The kernel measures such a range from the offset of the descriptor that it is given. */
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
	struct file *file = refresh_get_file(fd);

	if (file && file_has_lock_fd(file)) {
		/*
		 * The simplest way to keep the locks is to put `lock_fd` under `fd`. But that also
		 * hands over the source's current bytes, which a pinned job must not get.
		 */
		const bool hands_over =
			!file->lock_is_local && live_applies_to(file->listed.dataset);

		if (hands_over)
			materialize_from_lock(file);
		/*
		 * Otherwise `lock_fd` itself has to stay open through the exec. It also has to for
		 * a range lock, which ends when any descriptor of its file is closed.
		 */
		if (!hands_over || file->has_range_lock)
			SYS(fcntl, cs_private_fd_get(&file->lock_fd), F_SETFD, 0);
	}
	file_put(file);
}
