#include "shim/backing.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/live.h"
#include "shim/log.h"
#include "shim/standin.h"

#define KEPT_FLAGS (O_PATH | O_NONBLOCK | O_APPEND)

/* Returns the cell, if it has this file, and keeps close() away until it is stored to again. */
static table_cell *claim(int fd, const struct file *file)
{
	table_cell *cell = table_find(fd);
	uintptr_t value = (uintptr_t)file;

	if (cell && *cell == value &&
	    atomic_compare_exchange_strong(cell, &value, value | TABLE_BUSY))
		return cell;
	return NULL;
}

/* `real` takes on the offset that the numbers have, unless it `has_offset` already. */
static void replace_numbers(struct file *file, int real, bool has_offset)
{
	const int limit = file->duplicated ? table_file_limit() : file->first_fd + 1;

	file->placeholder = PLACEHOLDER_SPOILT;
	for (int fd = file->duplicated ? 0 : file->first_fd; fd < limit; fd++) {
		table_cell *cell = claim(fd, file);

		if (!cell)
			continue;
		if (!has_offset)
			SYS(lseek, real, SYS(lseek, fd, 0, SEEK_CUR), SEEK_SET);
		has_offset = true;
		SYS(dup3, real, fd, SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
		*cell = (uintptr_t)file;
	}
}

/* A real descriptor for a held file, and the state that it puts the file in. */
struct backing {
	int fd;
	enum file_state state;
};

static void move_offset(struct file *file, int real)
{
	const uint64_t offset = atomic_fetch_or(file_offset(file), FILE_OFFSET_MOVED);

	SYS(lseek, real, offset & ~FILE_OFFSET_MOVED, SEEK_SET);
}

/*
 * All who share a held file must end up with one real descriptor. Returns a duplicate of the one
 * that another process has posted, or else `offered`, which then has the offset. Needs the lock.
 */
static struct backing agree_on(struct file *file, struct backing offered)
{
	struct mailbox_cell *cell = file->cell;
	struct backing posted;

	if (!cell) {
		/* A listing's place stays ours, and so does a file that only a vfork child changes.
		 */
		if (!file_is_dir(file) && !guard_in_vfork_child())
			move_offset(file, offered.fd);
		return offered;
	}
	mailbox_lock(file->mailbox);
	posted = (struct backing){ mailbox_fetch(file->mailbox, cell), cell->state };
	if (posted.fd < 0 && offered.fd >= 0)
		move_offset(file, offered.fd);
	if (cell->letter == 0 && offered.fd >= 0) {
		cell->state = offered.state;
		mailbox_post(file->mailbox, cell, offered.fd);
	}
	mailbox_unlock(file->mailbox);
	return posted.fd >= 0 ? posted : offered;
}

static void leave_held(struct file *file, struct backing offered)
{
	const struct backing agreed = agree_on(file, offered);

	if (agreed.fd < 0)
		return;
	replace_numbers(file, agreed.fd, true);
	file->state = agreed.state;
	if (agreed.fd != offered.fd)
		SYS(close, agreed.fd);
}

/* Puts a descriptor under all the file's numbers. A state only ever advances. */
static void install(struct file *file, struct backing real)
{
	guard_lock();
	if (file->state == FILE_HELD)
		leave_held(file, real);
	if (real.state == FILE_PASSED && file->state != FILE_PASSED) {
		replace_numbers(file, real.fd, file_is_dir(file));
		file->state = FILE_PASSED;
	}
	guard_unlock();
}

/* The same, and closes the descriptor, or passes its error on. */
static int replace(struct file *file, struct backing real)
{
	if (real.fd < 0)
		return real.fd;
	install(file, real);
	SYS(close, real.fd);
	return 0;
}

static int open_flags(const struct file *file)
{
	return (file->flags & KEPT_FLAGS) | O_CLOEXEC;
}

static struct backing from_content(int rc, const struct content *content)
{
	if (rc < 0)
		return (struct backing){ rc };
	return (struct backing){ content->fd,
				 content->kind == CONTENT_LOCAL ? FILE_LOCAL : FILE_SOURCE };
}

static struct backing open_cached(const struct file *file)
{
	struct content content;
	const int rc = content_open_cached(&content, &file->version, open_flags(file));

	return from_content(rc, &content);
}

static struct backing open_uncached(const struct file *file)
{
	struct content content;
	const int rc = content_open_source(&content, &file->version, open_flags(file));

	return from_content(rc, &content);
}

int backing_recover(struct file *file, int rc)
{
	mount_warn(file->version.mount, "some files", rc);
	return replace(file, open_uncached(file)) < 0 ? -EIO : 0;
}

/* With only a manifest's size to go by, the stored file may not be the one that is half read. */
static bool has_checked_version(const struct cs_entry *entry)
{
	return entry->tag_length > 0 || !(entry->flags & CS_ENTRY_DECLARED);
}

bool backing_take_stored(struct file *file)
{
	int rc;

	if (!file->ranged || file->stays_ranged || !has_checked_version(&file->version.entry) ||
	    !miss_may_turn_to_cache(&file->version))
		return false;
	rc = replace(file, open_cached(file));
	if (rc < 0 && rc != -ENODATA && !mount_error_is_shortage(rc))
		file->stays_ranged = true;
	if (rc == 0) {
		guard_lock();
		own_close(&file->block.own);
		guard_unlock();
	}
	return rc == 0;
}

static struct backing open_dir(const struct file *file)
{
	const struct version *version = &file->version;
	int real = -ENOENT;

	if (version->mount->in_place)
		real = mount_open_source(version->mount, version->path,
					 open_flags(file) | O_DIRECTORY);
	if (real < 0)
		real = standin_open(version->path, open_flags(file));
	return (struct backing){ real, FILE_LOCAL };
}

/* The source's own file, if the dataset's names are checked there and it is unchanged. */
static struct backing open_original(const struct file *file)
{
	const struct version *version = &file->version;
	struct backing real = { -ENODATA, FILE_SOURCE };
	struct stat st;

	if (live_applies_to(version->mount))
		real.fd = mount_open_source(version->mount, version->path,
					    open_flags(file) | O_NONBLOCK | O_NOCTTY);
	if (real.fd < 0)
		return real;
	if (sys_fstat(real.fd, &st) < 0 || !live_matches(&version->entry, &st)) {
		SYS(close, real.fd);
		return (struct backing){ -ESTALE };
	}
	SYS(fcntl, real.fd, F_SETFL, open_flags(file));
	return real;
}

static struct backing open_copy(const struct file *file)
{
	const int copy =
		content_copy(&file->version, file->pack, file->pack_offset, open_flags(file));

	if (copy >= 0 || copy == -EMFILE)
		return (struct backing){ copy, FILE_LOCAL };
	if (copy == -EBADMSG)
		mount_warn(file->version.mount, "some files", copy);
	return open_uncached(file);
}

static struct backing open_real(const struct file *file)
{
	const struct version *version = &file->version;
	struct backing real;

	if (file_is_dir(file))
		return open_dir(file);
	/* A live file is one that programs lock and watch, which they cannot do with a copy. */
	if (!(version->entry.flags & CS_ENTRY_BULK) && (real = open_original(file)).fd >= 0)
		return real;
	if (file->pack || version->entry.size == 0)
		return open_copy(file);
	/* It was opened with O_PATH, or when it was not cached. */
	if (miss_may_turn_to_cache(version) && (real = open_cached(file)).fd >= 0)
		return real;
	return open_uncached(file);
}

/* A descriptor on a link is of no use to anyone but through fstat and readlinkat. */
static bool can_escape(const struct file *file)
{
	return file->state == FILE_HELD && !S_ISLNK(file->version.entry.mode);
}

static int escape(struct file *file)
{
	int rc;

	if (!can_escape(file))
		return 0;
	do
		rc = replace(file, open_real(file));
	while (rc == -EMFILE && packs_drop_idle());
	if (rc < 0)
		log_debug("cannot hand '%s' on: %s", file->version.path, cs_strerror(rc));
	return rc;
}

void backing_take_source(struct file *file)
{
	/* A second descriptor would not have the locks, and its close would end some. */
	if (!file->lock.fd)
		replace(file, open_original(file));
	else if (!file->lock_is_local)
		backing_take_lock(file);
}

void backing_take_lock(struct file *file)
{
	guard_lock();
	SYS(fcntl, own_fd(&file->lock), F_SETFL, open_flags(file));
	install(file, (struct backing){ own_fd(&file->lock), FILE_PASSED });
	guard_unlock();
}

static bool has_moved(struct file *file)
{
	return file->state == FILE_HELD && (*file_offset(file) & FILE_OFFSET_MOVED);
}

int backing_settle(struct file *file)
{
	bool is_lost;

	guard_lock();
	if (has_moved(file))
		leave_held(file, (struct backing){ -ENODATA });
	is_lost = has_moved(file);
	guard_unlock();
	return is_lost && escape(file) < 0 ? -EIO : 0;
}

static struct backing agree_with_parent(struct file *file, struct backing offered)
{
	struct backing agreed;

	guard_lock();
	agreed = agree_on(file, offered);
	guard_unlock();
	if (offered.fd >= 0 && agreed.fd != offered.fd)
		SYS(close, offered.fd);
	return agreed;
}

void backing_escape_in_vfork_child(struct file *file, int fd)
{
	const int flags = SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
	struct backing real = { -ENODATA };

	if (!can_escape(file))
		return;
	if (file->cell)
		real = agree_with_parent(file, real);
	if (real.fd < 0)
		real = agree_with_parent(file, open_real(file));
	if (real.fd < 0)
		return;
	SYS(dup3, real.fd, fd, flags);
	SYS(close, real.fd);
}

int backing_escape(int fd)
{
	struct file *file = backing_get(fd);
	int rc = file ? escape(file) : 0;

	file_put(file);
	return rc;
}

struct pollfd *backing_escape_polled(struct pollfd *fds, nfds_t count)
{
	for (nfds_t i = 0; fds && table_file_limit() > 0 && i < count; i++)
		if (table_peek(fds[i].fd))
			backing_escape(fds[i].fd);
	return fds;
}

/* The set may be larger than an fd_set. */
fd_set *backing_escape_selected(int limit, fd_set *set)
{
	const unsigned long *bits = (const unsigned long *)set;

	for (int fd = 0; set && fd < MIN(limit, table_file_limit()); fd++)
		if (table_peek(fd) && (bits[fd / NFDBITS] >> fd % NFDBITS & 1))
			backing_escape(fd);
	return set;
}

static bool path_is_marked(const struct version *version)
{
	const char *name = version->path + version->mount->prefix_length;
	uint64_t id = CS_ROOT_ID;

	for (size_t length; !mount_is_marked(version->mount, id); name += length) {
		if (*name++ == '\0')
			return false;
		length = strcspn(name, "/");
		id = cs_child_id(id, name, length);
	}
	return true;
}

static bool content_is_marked(const struct version *version)
{
	return mount_is_marked(version->mount, cs_written_inode_key(version->entry.ino));
}

bool backing_is_marked(const struct file *file)
{
	return content_is_marked(&file->version) || path_is_marked(&file->version);
}

/* We never had the inode open, so its number may have gone to a new file of the same name. */
static bool is_same_file(const struct version *version, int fd)
{
	const struct cs_entry *entry = &version->entry;
	struct cs_entry found;
	struct stat st;

	sys_fstat(fd, &st);
	found = cs_entry_from_stat(&st);
	if (cs_entry_same_version(entry, &found))
		return true;
	return (found.mode & S_IFMT) == (entry->mode & S_IFMT) &&
	       (found.ino == entry->ino || (entry->flags & CS_ENTRY_LOOSE_INODE)) &&
	       (content_is_marked(version) || S_ISDIR(entry->mode)) &&
	       !mount_is_marked(version->mount, mount_unlinked_key(entry->ino));
}

/* A file that was removed or replaced keeps its old bytes, as it would in the kernel. */
static void follow_marks(struct file *file)
{
	const struct version *version = &file->version;
	const int flags = open_flags(file) | O_NONBLOCK | O_NOCTTY;
	int real;

	if (!backing_is_marked(file))
		return;
	if (file->state == FILE_SOURCE) {
		file->state = FILE_PASSED;
		return;
	}
	if (file->lock.fd && !file->lock_is_local) {
		backing_take_lock(file);
		return;
	}
	real = mount_open_source(version->mount, version->path,
				 S_ISLNK(version->entry.mode) ? flags | O_NOFOLLOW : flags);
	if (real < 0)
		return;
	if (!is_same_file(version, real)) {
		SYS(close, real);
		return;
	}
	log_debug("'%s' is being written: reading on from the source", version->path);
	SYS(fcntl, real, F_SETFL, open_flags(file));
	replace(file, (struct backing){ real, FILE_PASSED });
}

/*
 * We never had the inode open, so the name and the number may both have gone to a new file. To turn
 * to that is harmless only at an end of the file, where a program that polls it reads.
 */
void backing_follow_source(struct file *file)
{
	const struct version *version = &file->version;
	const uint64_t offset = *file_offset(file);
	const time_t now = live_clock();
	struct stat st;
	int real;

	if ((offset > 0 && offset < version->entry.size) ||
	    atomic_exchange(&file->checked_at, now) == now)
		return;
	if (live_stat(AT_FDCWD, version->path, &st, 0) < 0 || st.st_ino != version->entry.ino ||
	    live_matches(&version->entry, &st))
		return;
	log_debug("'%s' has changed while it was open: reading on from the source", version->path);
	real = mount_open_source(version->mount, version->path, open_flags(file));
	replace(file, (struct backing){ real, FILE_PASSED });
}

static void follow_sharers(struct file *file)
{
	file->flags = file->cell->flags;
	if (has_moved(file))
		backing_settle(file);
}

struct file *backing_get(int fd)
{
	struct file *file = file_get(fd);
	uint64_t sequence = file_is_served(file) ? mount_mark_sequence(file->version.mount) : 0;

	if (file && file->cell)
		follow_sharers(file);
	if (sequence != 0 && sequence != file->marks_seen) {
		follow_marks(file);
		file->marks_seen = sequence;
	}
	return file;
}

void backing_follow_marks(void)
{
	for (int fd = 0; fd < table_file_limit(); fd++)
		file_put(backing_get(fd));
}
