#include "shim/file/inherit.h"

#include "shim/file/lock.h"
#include "shim/file/materialize.h"
#include "shim/file/refresh.h"

/*
 * A shell opens a file or directory and has another program lock it, as in `exec 9<file; flock 9`.
 * That works only if both have the source's own descriptor. It costs a call to the source, so a
 * process that has more descriptors to hand on than a shell would gets copies for the rest.
 */
#define FROM_SOURCE_MAX 16

static bool is_close_on_exec(int fd)
{
	return SYS(fcntl, fd, F_GETFD) == FD_CLOEXEC;
}

static void share_offset(struct file *file, int fd)
{
	struct mailbox_cell *cell;

	critical_lock();
	cell = file->state == FILE_VIRTUAL && !file->shared ? mailbox_new_cell(&file->mailbox)
							    : NULL;
	if (cell) {
		cell->offset = atomic_fetch_or(&file->offset, FILE_OFFSET_MOVED);
		cell->flags = file->flags;
		file->shared = cell;
	}
	critical_unlock();
	/* With no descriptors left for a mailbox, only the kernel can share it. */
	if (!file->shared && !file->ranged)
		materialize_fd(fd);
}

static bool may_use_source(const struct file *file)
{
	return file_is_virtual(file) && !file->shared && file->version.dataset->in_place;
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
		struct file *file = refresh_get(fd);

		if (may_use_source(file) && !is_close_on_exec(fd) &&
		    from_source++ < FROM_SOURCE_MAX)
			use_source(file, fd);
		if (file_is_virtual(file) && !file_is_dir(file) && !file->shared)
			share_offset(file, fd);
		file_put(file);
	}
}

void inherit_by_program(bool (*is_passed)(int fd, bool close_on_exec, const void *arg),
			const void *arg)
{
	unsigned from_source = 0;

	for (int fd = 0; fd < fd_table_file_limit(); fd++) {
		struct file *file = refresh_get(fd);

		if (file && file->state == FILE_VIRTUAL &&
		    (is_passed ? is_passed(fd, is_close_on_exec(fd), arg)
			       : !is_close_on_exec(fd))) {
			if (may_use_source(file) && from_source++ < FROM_SOURCE_MAX)
				use_source(file, fd);
			materialize_fd(fd);
		}
		file_put(file);
	}
}

void inherit_in_vfork_child(int fd)
{
	struct file *file = file_get_from_parent(fd);

	/* The child may have put something else under that number since. */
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
