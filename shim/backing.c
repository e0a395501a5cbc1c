#include "shim/backing.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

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

static long take_offset(struct file *file, int fd)
{
	if (file->state == FILE_HELD)
		return (long)atomic_fetch_or(&file->offset, FILE_OFFSET_MOVED);
	return SYS(lseek, fd, 0, SEEK_CUR);
}

static void replace_numbers(struct file *file, int real)
{
	const int limit = file->duplicated ? table_file_limit() : file->first_fd + 1;
	bool has_offset = file_is_dir(file); /* a listing's place stays ours */

	for (int fd = file->duplicated ? 0 : file->first_fd; fd < limit; fd++) {
		table_cell *cell = claim(fd, file);

		if (!cell)
			continue;
		if (!has_offset)
			SYS(lseek, real, take_offset(file, fd), SEEK_SET);
		has_offset = true;
		SYS(dup3, real, fd, SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
		*cell = (uintptr_t)file;
	}
}

/* Puts `real` under all the file's numbers, and closes it. A state only ever advances. */
static int replace(struct file *file, int real, enum file_state state)
{
	if (real < 0)
		return real;
	guard_lock();
	if (file->state == FILE_HELD || (state == FILE_LIVE && file->state != FILE_LIVE)) {
		file->placeholder = PLACEHOLDER_SPOILT;
		replace_numbers(file, real);
		file->state = state;
	}
	guard_unlock();
	SYS(close, real);
	return 0;
}

static int open_flags(const struct file *file)
{
	return (file->flags & KEPT_FLAGS) | O_CLOEXEC;
}

static int take_content(struct file *file, const struct content *content)
{
	return replace(file, content->fd,
		       content->kind == CONTENT_LOCAL ? FILE_LOCAL : FILE_SOURCE);
}

static int turn_to_source(struct file *file)
{
	struct content content;

	return content_open_source(&content, &file->version, open_flags(file))
		       ?: take_content(file, &content);
}

int backing_recover(struct file *file, int rc)
{
	mount_warn(file->version.mount, "some files", rc);
	return turn_to_source(file) < 0 ? -EIO : 0;
}

/* With only a manifest's size to go by, the stored file may not be the one that is half read. */
static bool has_checked_version(const struct cs_entry *entry)
{
	return entry->tag_length > 0 || !(entry->flags & CS_ENTRY_DECLARED);
}

bool backing_take_stored(struct file *file)
{
	struct content content;
	int rc;

	if (!file->ranged || file->stays_ranged || !has_checked_version(&file->version.entry))
		return false;
	rc = content_open_cached(&content, &file->version, open_flags(file))
		     ?: take_content(file, &content);
	if (rc < 0 && rc != -ENODATA && !mount_error_is_shortage(rc))
		file->stays_ranged = true;
	if (rc == 0) {
		guard_lock();
		own_close(&file->block.own);
		guard_unlock();
	}
	return rc == 0;
}

static int escape_dir(struct file *file)
{
	const struct version *version = &file->version;
	int real = -ENOENT;

	if (version->mount->in_place)
		real = mount_open_source(version->mount, version->path,
					 open_flags(file) | O_DIRECTORY);
	if (real < 0)
		real = standin_open(version->path, open_flags(file));
	return replace(file, real, FILE_LOCAL);
}

/* Opened with O_PATH, or when it was not cached. */
static int escape_unplaced(struct file *file)
{
	struct content content;

	if (content_open_cached(&content, &file->version, open_flags(file)) < 0)
		return turn_to_source(file);
	return take_content(file, &content);
}

static int escape_regular(struct file *file)
{
	int copy = content_copy(&file->version, file->pack, file->pack_offset, open_flags(file));

	if (copy == -EBADMSG)
		return backing_recover(file, copy);
	return copy >= 0 || copy == -EMFILE ? replace(file, copy, FILE_LOCAL)
					    : turn_to_source(file);
}

static int escape(struct file *file)
{
	int rc;

	/* A descriptor on a link is of no use to anyone but through fstat and readlinkat. */
	if (file->state != FILE_HELD || S_ISLNK(file->version.entry.mode))
		return 0;
	do {
		if (file_is_dir(file))
			rc = escape_dir(file);
		else
			rc = file->pack || file->version.entry.size == 0 ? escape_regular(file)
									 : escape_unplaced(file);
	} while (rc == -EMFILE && packs_drop_idle());
	if (rc < 0)
		log_debug("cannot hand '%s' on: %s", file->version.path, cs_strerror(rc));
	return rc;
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

static bool must_escape(const struct file *file, int fd, enum backing_scope scope)
{
	if (!file || file->state != FILE_HELD)
		return false;
	if (scope == BACKING_FOR_FORK)
		return file_is_held(file) && !file_is_dir(file);
	return scope == BACKING_FOR_SPAWN || SYS(fcntl, fd, F_GETFD) != FD_CLOEXEC;
}

void backing_escape_all(enum backing_scope scope)
{
	for (int fd = 0; fd < table_file_limit(); fd++) {
		struct file *file = backing_get(fd);

		if (must_escape(file, fd, scope))
			escape(file);
		file_put(file);
	}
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
		file->state = FILE_LIVE;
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
	replace(file, real, FILE_LIVE);
}

struct file *backing_get(int fd)
{
	struct file *file = file_get(fd);
	uint64_t sequence = file_is_served(file) ? mount_mark_sequence(file->version.mount) : 0;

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
