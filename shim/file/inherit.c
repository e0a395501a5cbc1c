/*
 * Keeps descriptors working through fork, vfork and exec, and copies as few files as it can.
 *
 * A forked child has the shim and a copy of its tables, so its descriptors can stay virtual. Only
 * their offsets have to move to shared memory. A new program has none of the tables, so each
 * descriptor that it inherits is materialized first.
 */
#include "shim/file/inherit.h"

#include "shim/file/lock.h"
#include "shim/file/materialize.h"
#include "shim/file/refresh.h"

/*
 * How many descriptors get the source's own file at one fork or exec.
 *
 * A shell may open a file or directory and have another program lock it, as in `exec 9<file; flock
 * 9`. That works only if both have the same descriptor on the source. Each costs a call to the
 * source, so a process that passes on more descriptors than a shell would gets copies for the rest.
 */
#define FROM_SOURCE_MAX 16

static bool is_close_on_exec(int fd)
{
	return SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC;
}

/* Moves a virtual file's offset and flags to a mailbox cell, which a child will share. */
static void share_offset(struct file *file, int fd)
{
	struct mailbox_cell *cell = NULL;

	critical_lock();
	if (file->state == FILE_VIRTUAL && !file->shared)
		cell = mailbox_new_cell(&file->mailbox);
	if (cell) {
		cell->offset = atomic_fetch_or(&file->offset, FILE_OFFSET_MOVED);
		cell->flags = file->flags;
		file->shared = cell;
	}
	critical_unlock();
	/*
	 * If no mailbox could be made, only a real descriptor can share the offset. A ranged file
	 * does without, because materializing it would fetch all of it.
	 */
	if (!file->shared && !file->ranged)
		materialize_fd(fd);
}

/* Whether the source's own file could go under the descriptors of `file`, which may be NULL. */
static bool may_use_source(const struct file *file)
{
	return file_is_virtual(file) && !file->shared && file->listed.dataset->in_place;
}

static void use_source(struct file *file, int fd)
{
	if (file_is_dir(file))
		materialize_fd(fd);
	else
		materialize_from_source(file);
}

void inherit_by_fork(void)
{
	unsigned from_source = 0;

	for (int fd = 0; fd < fd_table_file_limit(); fd++) {
		struct file *file = refresh_get_file(fd);

		if (may_use_source(file) && !is_close_on_exec(fd) &&
		    from_source < FROM_SOURCE_MAX) {
			use_source(file, fd);
			from_source++;
		}
		if (file_is_virtual(file) && !file_is_dir(file) && !file->shared)
			share_offset(file, fd);
		file_put(file);
	}
}

static bool is_passed_by_default(int fd, bool close_on_exec, const void *arg)
{
	(void)fd;
	(void)arg;
	return !close_on_exec;
}

void inherit_by_program(bool (*is_passed)(int fd, bool close_on_exec, const void *arg),
			const void *arg)
{
	unsigned from_source = 0;

	if (!is_passed)
		is_passed = is_passed_by_default;
	for (int fd = 0; fd < fd_table_file_limit(); fd++) {
		struct file *file = refresh_get_file(fd);

		if (file && file->state == FILE_VIRTUAL &&
		    is_passed(fd, is_close_on_exec(fd), arg)) {
			if (may_use_source(file) && from_source < FROM_SOURCE_MAX) {
				use_source(file, fd);
				from_source++;
			}
			materialize_fd(fd);
		}
		file_put(file);
	}
}

void inherit_in_vfork_child(int fd)
{
	struct file *file = file_get_from_parent(fd);

	/* The child may have put another file under that number, which the table does not show. */
	if (file && fd_cache_is_placeholder(fd))
		materialize_in_vfork_child(file, fd);
	file_put(file);
}

void inherit_all_in_vfork_child(void)
{
	for (int fd = 0; fd < fd_table_file_limit(); fd++)
		inherit_in_vfork_child(fd);
}

void inherit_by_exec(void)
{
	const bool in_vfork_child = critical_in_vfork_child();

	for (int fd = 0; fd < fd_table_file_limit(); fd++) {
		if (!fd_table_read(fd) || is_close_on_exec(fd))
			continue;
		if (in_vfork_child)
			inherit_in_vfork_child(fd);
		else
			lock_keep_through_exec(fd);
	}
	if (!in_vfork_child)
		inherit_by_program(NULL, NULL);
}
