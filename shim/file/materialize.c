#include "shim/file/materialize.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/base/log.h"
#include "shim/dataset/live.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/warn.h"
#include "shim/file/refresh.h"

#define KEPT_FLAGS (O_PATH | O_NONBLOCK | O_APPEND)

/* Returns the cell, if it has this file, and keeps close() away until it is stored to again. */
static fd_table_cell *mark_busy(int fd, const struct file *file)
{
	fd_table_cell *cell = fd_table_find(fd);
	uintptr_t value = (uintptr_t)file;

	if (cell && *cell == value &&
	    atomic_compare_exchange_strong(cell, &value, value | FD_TABLE_BUSY))
		return cell;
	return NULL;
}

/* `real` takes on the offset that the numbers have, unless it `has_offset` already. */
static void replace_descriptors(struct file *file, int real, bool has_offset)
{
	const int limit = file->duplicated ? fd_table_file_limit() : file->first_fd + 1;

	file->placeholder = PLACEHOLDER_CHANGED;
	for (int fd = file->duplicated ? 0 : file->first_fd; fd < limit; fd++) {
		fd_table_cell *cell = mark_busy(fd, file);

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
struct real_file {
	int fd;
	enum file_state state;
};

static void move_offset(struct file *file, int real)
{
	const uint64_t offset = atomic_fetch_or(file_offset(file), FILE_OFFSET_MOVED);

	SYS(lseek, real, offset & ~FILE_OFFSET_MOVED, SEEK_SET);
}

/* A letter outlives its file, and so would the locks on a descriptor of the source's. */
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
 * All who share a held file are to end up with one copy of it. Returns a duplicate of the one
 * that another process has posted, or else `offered`, which then has the offset. Needs the lock.
 */
static struct real_file choose_real_file(struct file *file, struct real_file offered)
{
	struct mailbox_cell *cell = file->shared;
	struct real_file posted;

	if (!cell) {
		/* A listing's place stays ours, and a vfork child leaves its parent's alone. */
		if (!file_is_dir(file) && !critical_in_vfork_child())
			move_offset(file, offered.fd);
		return offered;
	}
	mailbox_lock(file->mailbox);
	posted = (struct real_file){ mailbox_receive(file->mailbox, cell), FILE_LOCAL };
	if (posted.fd < 0 && offered.fd >= 0)
		offer_to_sharers(file, offered);
	mailbox_unlock(file->mailbox);
	return posted.fd >= 0 ? posted : offered;
}

static void replace_placeholders(struct file *file, struct real_file offered)
{
	const struct real_file chosen = choose_real_file(file, offered);

	if (chosen.fd < 0)
		return;
	replace_descriptors(file, chosen.fd, true);
	file->state = chosen.state;
	if (chosen.fd != offered.fd)
		SYS(close, chosen.fd);
}

/* Puts a descriptor under all the file's numbers. A state only ever advances. */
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

/* The same, and closes the descriptor, or passes its error on. */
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

static struct real_file from_content(int rc, const struct content *content)
{
	if (rc < 0)
		return (struct real_file){ rc };
	return (struct real_file){ content->fd,
				   content->kind == CONTENT_LOCAL ? FILE_LOCAL : FILE_SOURCE };
}

static struct real_file open_cached(const struct file *file)
{
	struct content content;
	const int rc = content_open_cached(&content, &file->version, materialize_flags(file));

	return from_content(rc, &content);
}

static struct real_file open_uncached(const struct file *file)
{
	struct content content;
	const int rc = content_open_source(&content, &file->version, materialize_flags(file));

	return from_content(rc, &content);
}

int materialize_from_changed(struct file *file, int fd)
{
	return install_and_close(file, (struct real_file){ fd, FILE_PASSTHROUGH });
}

int materialize_recover(struct file *file, int rc)
{
	warn_unreadable(file->version.dataset, "some files", rc);
	return install_and_close(file, open_uncached(file)) < 0 ? -EIO : 0;
}

/* With only a manifest's size to go by, the stored file may not be the one that is half read. */
static bool has_checked_version(const struct cs_entry *entry)
{
	return entry->tag_length > 0 || !(entry->flags & CS_ENTRY_DECLARED);
}

bool materialize_from_cache(struct file *file)
{
	int rc;

	if (!file->ranged || file->stays_ranged || !has_checked_version(&file->version.entry) ||
	    !miss_may_turn_to_cache(&file->version))
		return false;
	rc = install_and_close(file, open_cached(file));
	if (rc < 0 && rc != -ENODATA && !dataset_error_is_shortage(rc))
		file->stays_ranged = true;
	if (rc == 0) {
		critical_lock();
		private_fd_close(&file->block.descriptor);
		critical_unlock();
	}
	return rc == 0;
}

static struct real_file open_dir(const struct file *file)
{
	const struct version *version = &file->version;
	int real = -ENOENT;

	if (version->dataset->in_place)
		real = source_dir_open(version->dataset, version->path,
				       materialize_flags(file) | O_DIRECTORY);
	if (real < 0)
		real = stub_dir_open(version->path, materialize_flags(file));
	return (struct real_file){ real, FILE_LOCAL };
}

int materialize_open_source(const struct file *file)
{
	const struct version *version = &file->version;
	struct stat st;
	int fd;

	if (!live_applies_to(version->dataset))
		return -ENODATA;
	fd = source_dir_open(version->dataset, version->path,
			     materialize_flags(file) | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return fd;
	if (sys_fstat(fd, &st) < 0 || !live_matches(&version->entry, &st)) {
		SYS(close, fd);
		return -ESTALE;
	}
	SYS(fcntl, fd, F_SETFL, materialize_flags(file));
	return fd;
}

static struct real_file open_unchanged_source(const struct file *file)
{
	return (struct real_file){ materialize_open_source(file), FILE_SOURCE };
}

static struct real_file open_copy(const struct file *file)
{
	const int copy = content_copy(&file->version, file->pack, file->pack_offset,
				      materialize_flags(file));

	if (copy >= 0 || copy == -EMFILE)
		return (struct real_file){ copy, FILE_LOCAL };
	if (copy == -EBADMSG)
		warn_unreadable(file->version.dataset, "some files", copy);
	return open_uncached(file);
}

static struct real_file open_real(const struct file *file)
{
	const struct version *version = &file->version;
	struct real_file real;

	if (file_is_dir(file))
		return open_dir(file);
	/* A live file is one that programs lock and watch, which they cannot do with a copy. */
	if (file_is_cached_live(file) && !file->shared &&
	    (real = open_unchanged_source(file)).fd >= 0)
		return real;
	if (file->pack || version->entry.size == 0)
		return open_copy(file);
	/* It was opened with O_PATH, or when it was not cached. */
	if (miss_may_turn_to_cache(version) && (real = open_cached(file)).fd >= 0)
		return real;
	return open_uncached(file);
}

/* A descriptor on a link is of no use to anyone but through fstat and readlinkat. */
static bool can_materialize(const struct file *file)
{
	return file->state == FILE_VIRTUAL && !S_ISLNK(file->version.entry.mode);
}

static int materialize(struct file *file)
{
	int rc;

	if (!can_materialize(file))
		return 0;
	do
		rc = install_and_close(file, open_real(file));
	while (rc == -EMFILE && packs_drop_idle());
	if (rc < 0)
		log_debug("cannot hand '%s' on: %s", file->version.path, cs_strerror(rc));
	return rc;
}

void materialize_from_source(struct file *file)
{
	/* A second descriptor would not have the locks, and its close would end some. */
	if (!file->lock_fd.fd)
		install_and_close(file, open_unchanged_source(file));
	else if (!file->lock_is_local && live_applies_to(file->version.dataset))
		materialize_from_lock(file);
}

void materialize_from_lock(struct file *file)
{
	critical_lock();
	SYS(fcntl, cs_private_fd_get(&file->lock_fd), F_SETFL, materialize_flags(file));
	install(file, (struct real_file){ cs_private_fd_get(&file->lock_fd), FILE_PASSTHROUGH });
	critical_unlock();
}

int materialize_if_moved(struct file *file)
{
	bool is_lost;

	critical_lock();
	if (file_offset_has_moved(file))
		replace_placeholders(file, (struct real_file){ -ENODATA });
	is_lost = file_offset_has_moved(file);
	critical_unlock();
	return is_lost && materialize(file) < 0 ? -EIO : 0;
}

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
	const int flags = SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
	struct real_file real = { -ENODATA };

	if (!can_materialize(file))
		return;
	if (file->shared)
		real = choose_with_parent(file, real);
	if (real.fd < 0)
		real = choose_with_parent(file, open_real(file));
	if (real.fd < 0)
		return;
	SYS(dup3, real.fd, fd, flags);
	SYS(close, real.fd);
}

int materialize_fd(int fd)
{
	struct file *file = refresh_get(fd);
	int rc = file ? materialize(file) : 0;

	file_put(file);
	return rc;
}

struct pollfd *materialize_polled(struct pollfd *fds, nfds_t count)
{
	for (nfds_t i = 0; fds && fd_table_file_limit() > 0 && i < count; i++)
		if (file_peek(fds[i].fd))
			materialize_fd(fds[i].fd);
	return fds;
}

/* The set may be larger than an fd_set. */
fd_set *materialize_selected(int limit, fd_set *set)
{
	const unsigned long *bits = (const unsigned long *)set;

	for (int fd = 0; set && fd < MIN(limit, fd_table_file_limit()); fd++)
		if (file_peek(fd) && (bits[fd / NFDBITS] >> fd % NFDBITS & 1))
			materialize_fd(fd);
	return set;
}
