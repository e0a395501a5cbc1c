/*
 * Gives a virtual descriptor a real file.
 *
 * A virtual descriptor works only as long as every call on it goes through the shim. That ends when
 * the descriptor is inherited by a new program, sent over a socket, or given to a call that only
 * the kernel can serve, such as poll. The shim then materializes the file, in three steps:
 *
 *  1. It opens a real file with the same bytes; see open_real(). That is usually a sealed copy in
 *     memory, but may be a large file in the cache, the source's own file, or a stub directory.
 *     This step may wait for the source, so it runs without the lock, and several threads may take
 *     it at once.
 *  2. Under the lock, the first of those threads moves the offset to its real file. The others find
 *     that the file is not virtual any more, and close theirs.
 *  3. That thread calls dup3 to put the real file under each of the file's descriptors, and then
 *     advances the file's state. dup3 is atomic, so no number is ever free in between.
 *
 * Other threads may be reading the file all the while, without a lock. Step 2 sets
 * FILE_OFFSET_MOVED in the shim's offset, which sends them to materialize_if_moved(). There they
 * wait for the lock, and afterwards they read from the real file. No byte is skipped or read twice.
 *
 * After a fork, several processes share the file's offset through a mailbox (shim/fd/mailbox.h),
 * and they must go on sharing one. So the first process that materializes the file sends its real
 * descriptor to the mailbox. The others see FILE_OFFSET_MOVED at their next call, and each receives
 * a duplicate, which shares the kernel's offset.
 *
 * A vfork child has its parent's memory, but descriptors of its own. So it must not change a struct
 * file or the table. It replaces only its own descriptor, and reaches its parent through the
 * mailbox.
 *
 * The same steps also switch a file that is already materialized to the source's own file, when
 * that is written in place; see refresh.c.
 */
#include "shim/file/materialize.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/base/log.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/live.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/warn.h"
#include "shim/file/refresh.h"

/* The status flags that a real file takes over from the virtual descriptor. */
#define KEPT_FLAGS (O_PATH | O_NONBLOCK | O_APPEND)

/* A real file that can be put under an open file's descriptors. */
struct real_file {
	int fd;		       /* or a negative errno */
	enum file_state state; /* the state that the open file then has */
};

/* Offering this asks only for a real file that another process has sent to the mailbox. */
static const struct real_file no_real_file = { .fd = -ENODATA };

/* Returns the flag for dup3 that keeps `fd` close-on-exec, if it is. */
static int cloexec_flag_of(int fd)
{
	return SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
}

/*
 * If `fd` is one of the file's descriptors, marks its cell as busy and returns the cell. Otherwise
 * returns NULL. A close of `fd` then waits until the cell is stored to again; see file_remove().
 */
static fd_table_cell *mark_busy(int fd, const struct file *file)
{
	fd_table_cell *cell = fd_table_find(fd);
	uintptr_t value = (uintptr_t)file;

	if (cell && *cell == value &&
	    atomic_compare_exchange_strong(cell, &value, value | FD_TABLE_BUSY))
		return cell;
	return NULL;
}

/*
 * Puts `real` under each of the file's descriptors. Unless `has_offset` says that `real` is already
 * at the right offset, it first takes the kernel's offset of the descriptors that it replaces. Call
 * this with the lock.
 */
static void replace_descriptors(struct file *file, int real, bool has_offset)
{
	/* A file does not list its duplicates, so finding them takes a scan of the table. */
	const int limit = file->duplicated ? fd_table_file_limit() : file->first_fd + 1;
	const int first = file->duplicated ? 0 : file->first_fd;

	file->placeholder = PLACEHOLDER_CHANGED;
	for (int fd = first; fd < limit; fd++) {
		fd_table_cell *cell = mark_busy(fd, file);

		if (!cell)
			continue;
		if (!has_offset) {
			const long offset = SYS(lseek, fd, 0, SEEK_CUR);

			SYS(lseek, real, offset, SEEK_SET);
			has_offset = true;
		}
		SYS(dup3, real, fd, cloexec_flag_of(fd));
		*cell = (uintptr_t)file;
	}
}

/* Moves the file's offset from the shim to the kernel's descriptor `real`. */
static void move_offset(struct file *file, int real)
{
	const uint64_t offset = atomic_fetch_or(file_offset(file), FILE_OFFSET_MOVED);

	SYS(lseek, real, offset & ~FILE_OFFSET_MOVED, SEEK_SET);
}

/*
 * Gives a real file the shared offset, and sends it to the other processes if it is local.
 *
 * A descriptor on the source is not sent. A message stays in the mailbox after its file is closed,
 * and so would keep any locks on that descriptor. Such a descriptor gets only a copy of the offset.
 */
static void offer_to_sharers(struct file *file, struct real_file offered)
{
	struct mailbox_cell *cell = file->shared;

	if (offered.state != FILE_LOCAL) {
		SYS(lseek, offered.fd, cell->offset & ~FILE_OFFSET_MOVED, SEEK_SET);
		return;
	}
	move_offset(file, offered.fd);
	if (cell->message_number == 0)
		mailbox_send(file->mailbox, cell, offered.fd);
}

/*
 * Chooses the real file for a virtual one, so that all processes that share it end up with the
 * same. If another process has sent one, this returns a new duplicate of that, which the caller
 * closes. Otherwise it returns `offered`, which then has the file's offset. Call this with the
 * lock.
 */
static struct real_file choose_real_file(struct file *file, struct real_file offered)
{
	struct mailbox_cell *cell = file->shared;
	int received;

	if (!cell) {
		/*
		 * The position in a directory stays with the shim, which goes on listing it from
		 * the index. A vfork child must leave its parent's offset alone.
		 */
		if (!file_is_dir(file) && !critical_in_vfork_child())
			move_offset(file, offered.fd);
		return offered;
	}
	mailbox_lock(file->mailbox);
	received = mailbox_receive(file->mailbox, cell);
	if (received < 0 && offered.fd >= 0)
		offer_to_sharers(file, offered);
	mailbox_unlock(file->mailbox);
	if (received < 0)
		return offered;
	return (struct real_file){ .fd = received, .state = FILE_LOCAL };
}

/*
 * Materializes a virtual file with `offered`, or with another process's real file. If there is
 * neither, the file stays virtual. `offered` stays open. Call this with the lock.
 */
static void replace_placeholders(struct file *file, struct real_file offered)
{
	const struct real_file chosen = choose_real_file(file, offered);

	if (chosen.fd < 0)
		return;
	if (file->ranged && identity_is_cached_large(chosen.fd))
		large_file_open(&file->large, &file->listed);
	replace_descriptors(file, chosen.fd, true);
	file->state = chosen.state;
	if (chosen.fd != offered.fd)
		SYS(close, chosen.fd);
}

/*
 * Puts a real file under all of the file's descriptors, and leaves `real` open. A file that is
 * already materialized is replaced again only to become FILE_PASSTHROUGH, so its state never goes
 * back.
 */
static void install(struct file *file, struct real_file real)
{
	critical_lock();
	if (file->state == FILE_VIRTUAL)
		replace_placeholders(file, real);
	if (real.state == FILE_PASSTHROUGH && file->state != FILE_PASSTHROUGH) {
		replace_descriptors(file, real.fd, file_is_dir(file));
		file->state = FILE_PASSTHROUGH;
	}
	critical_unlock();
}

/* Installs a real file and closes its descriptor. If opening it failed, this returns the error. */
static int install_and_close(struct file *file, struct real_file real)
{
	if (real.fd < 0)
		return real.fd;
	install(file, real);
	SYS(close, real.fd);
	return 0;
}

int materialize_flags(const struct file *file)
{
	return (file->flags & KEPT_FLAGS) | O_CLOEXEC;
}

/* Converts the result of one of the content_open functions. */
static struct real_file from_content(int rc, const struct content *content)
{
	if (rc < 0)
		return (struct real_file){ .fd = rc };
	return (struct real_file){
		.fd = content->fd,
		.state = content->kind == CONTENT_LOCAL ? FILE_LOCAL : FILE_SOURCE,
	};
}

/* Opens the file's version in the cache. It fails with -ENODATA if that is not stored. */
static struct real_file open_cached(const struct file *file)
{
	struct content content;
	const int rc = content_open_cached(&content, &file->listed, materialize_flags(file));

	return from_content(rc, &content);
}

/* Opens the file's version without the cache, as a miss would. */
static struct real_file open_uncached(const struct file *file)
{
	struct content content;
	const int rc = content_open_uncached(&content, &file->listed, materialize_flags(file));

	return from_content(rc, &content);
}

int materialize_from_changed(struct file *file, int fd)
{
	return install_and_close(file, (struct real_file){ .fd = fd, .state = FILE_PASSTHROUGH });
}

/* Puts another file in the place of a large one that is damaged, and closes its descriptor. */
static int replace_large(struct file *file, struct real_file real)
{
	if (real.fd < 0)
		return -EIO;
	critical_lock();
	if (file_checks_blocks(file)) {
		replace_descriptors(file, real.fd, false);
		file->was_replaced = true;
		file->state = MAX(file->state, real.state);
	}
	critical_unlock();
	SYS(close, real.fd);
	return 0;
}

void materialize_revoke(struct file *file)
{
	const int fd = sys_open("/dev/null", O_PATH | O_CLOEXEC);

	replace_large(file, (struct real_file){ .fd = fd, .state = FILE_LOCAL });
}

int materialize_recover(struct file *file, int rc)
{
	warn_unreadable(file->listed.dataset, "some files", rc);
	if (file_checks_blocks(file))
		return replace_large(file, open_uncached(file));
	return install_and_close(file, open_uncached(file)) < 0 ? -EIO : 0;
}

/*
 * Whether a stored copy is sure to be the version that the program has partly read. It is not if
 * all that is known of the file is the size that a manifest declares.
 */
static bool has_checked_version(const struct cs_entry *entry)
{
	return entry->tag_length > 0 || !(entry->flags & CS_ENTRY_DECLARED);
}

bool materialize_from_cache(struct file *file)
{
	int rc;

	if (!file->ranged || file->stays_ranged)
		return false;
	if (!has_checked_version(&file->listed.entry) || !miss_may_switch_to_cache(&file->listed))
		return false;
	rc = install_and_close(file, open_cached(file));
	if (rc < 0) {
		/* Every read comes here, so an error that will not go away is tried only once. */
		if (rc != -ENODATA && !dataset_error_is_shortage(rc))
			file->stays_ranged = true;
		return false;
	}
	critical_lock();
	private_fd_close(&file->kept_range.descriptor);
	critical_unlock();
	return true;
}

/*
 * Opens the source's directory if the dataset is in place, and a stub directory if it is mapped or
 * that fails. Either counts as FILE_LOCAL, because this process still lists it from the index.
 */
static struct real_file open_dir(const struct file *file)
{
	const struct listed_file *listed = &file->listed;
	int real = -ENOENT;

	if (listed->dataset->in_place)
		real = source_dir_open(listed->dataset, listed->path,
				       materialize_flags(file) | O_DIRECTORY);
	if (real < 0)
		real = stub_dir_open(listed->path, materialize_flags(file));
	return (struct real_file){ .fd = real, .state = FILE_LOCAL };
}

int materialize_open_source(const struct file *file)
{
	const struct listed_file *listed = &file->listed;
	struct stat st;
	int fd;

	if (!live_applies_to(listed->dataset))
		return -ENODATA;
	/*
	 * The name may be a FIFO or a terminal by now, so O_NONBLOCK and O_NOCTTY make the open
	 * harmless. F_SETFL below restores the program's own flags.
	 */
	fd = source_dir_open(listed->dataset, listed->path,
			     materialize_flags(file) | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return fd;
	if (sys_fstat(fd, &st) < 0 || !live_matches(&listed->entry, &st)) {
		SYS(close, fd);
		return -ESTALE;
	}
	SYS(fcntl, fd, F_SETFL, materialize_flags(file));
	return fd;
}

static struct real_file open_unchanged_source(const struct file *file)
{
	return (struct real_file){ .fd = materialize_open_source(file), .state = FILE_SOURCE };
}

/*
 * Copies a packed or empty file to memory. If that fails, it falls back to the source, except for
 * -EMFILE, after which the caller frees descriptors and tries again.
 */
static struct real_file open_copy(struct file *file)
{
	const int copy = content_copy(&file->listed, &file->packed, materialize_flags(file));

	if (copy >= 0 || copy == -EMFILE)
		return (struct real_file){ .fd = copy, .state = FILE_LOCAL };
	if (copy == -EBADMSG)
		warn_unreadable(file->listed.dataset, "some files", copy);
	return open_uncached(file);
}

/* Opens the best real file for a virtual one. It may wait for the source. */
static struct real_file open_real(struct file *file)
{
	const struct listed_file *listed = &file->listed;
	struct real_file real;

	if (file_is_dir(file))
		return open_dir(file);
	/*
	 * Programs lock and watch live files, which they cannot do with a copy. But a file that is
	 * shared with another process needs a copy, which can go through the mailbox.
	 */
	if (file_is_cached_live(file) && !file->shared) {
		real = open_unchanged_source(file);
		if (real.fd >= 0)
			return real;
	}
	if (file->packed.pack || listed->entry.size == 0)
		return open_copy(file);
	/* The file has no pack: it was opened with O_PATH, or at a time when it was not cached. */
	if (miss_may_switch_to_cache(listed)) {
		real = open_cached(file);
		if (real.fd >= 0)
			return real;
	}
	return open_uncached(file);
}

/*
 * A descriptor on a symbolic link stays virtual, because it is good only for fstat and readlinkat,
 * which the shim serves.
 */
static bool can_materialize(const struct file *file)
{
	return file->state == FILE_VIRTUAL && !S_ISLNK(file->listed.entry.mode);
}

/* If the process is out of descriptors, this closes idle packs and tries again. */
static int materialize(struct file *file)
{
	int rc;

	if (!can_materialize(file))
		return 0;
	do
		rc = install_and_close(file, open_real(file));
	while (rc == -EMFILE && packs_drop_idle());
	if (rc < 0)
		log_debug("cannot hand '%s' on: %s", file->listed.path, cs_strerror(rc));
	return rc;
}

void materialize_from_source(struct file *file)
{
	/*
	 * A file that has a descriptor for locks must use that one. A second descriptor would not
	 * have the locks, and closing it would end the range locks.
	 */
	if (!file_has_lock_fd(file))
		install_and_close(file, open_unchanged_source(file));
	else if (!file->lock_is_local && live_applies_to(file->listed.dataset))
		materialize_from_lock(file);
}

void materialize_from_lock(struct file *file)
{
	struct real_file real = { .state = FILE_PASSTHROUGH };

	/* A private descriptor keeps its number only while the lock is held. */
	critical_lock();
	real.fd = cs_private_fd_get(&file->lock_fd);
	SYS(fcntl, real.fd, F_SETFL, materialize_flags(file));
	install(file, real);
	critical_unlock();
}

int materialize_if_moved(struct file *file)
{
	bool needs_own_file;

	/*
	 * If a thread of this process moved the offset, it has finished once we have the lock. If
	 * another process did, its real file should be in the mailbox.
	 */
	critical_lock();
	if (file_offset_has_moved(file))
		replace_placeholders(file, no_real_file);
	needs_own_file = file_offset_has_moved(file);
	critical_unlock();

	if (!needs_own_file)
		return 0;
	return materialize(file) < 0 ? -EIO : 0;
}

/* As choose_real_file(), but takes the lock itself, and closes `offered` if that is not chosen. */
static struct real_file choose_with_parent(struct file *file, struct real_file offered)
{
	struct real_file chosen;

	critical_lock();
	chosen = choose_real_file(file, offered);
	critical_unlock();
	if (offered.fd >= 0 && chosen.fd != offered.fd)
		SYS(close, offered.fd);
	return chosen;
}

void materialize_in_vfork_child(struct file *file, int fd)
{
	const int flags = cloexec_flag_of(fd);
	struct real_file real = no_real_file;

	if (!can_materialize(file))
		return;
	/* Looking in the mailbox first saves making a copy that another process already has. */
	if (file->shared)
		real = choose_with_parent(file, no_real_file);
	if (real.fd < 0)
		real = choose_with_parent(file, open_real(file));
	if (real.fd < 0)
		return;
	SYS(dup3, real.fd, fd, flags);
	SYS(close, real.fd);
}

int materialize_fd(int fd)
{
	struct file *file = refresh_get_file(fd);
	int rc = file ? materialize(file) : 0;

	file_put(file);
	return rc;
}
