#include "shim/ops/fd.h"

#include <linux/close_range.h>
#include <unistd.h>

#include "shim/file/materialize.h"
#include "shim/file/refresh.h"
#include "shim/path/dirty_marks.h"

#define HIGH_FD_MIN 256

/* A file that has another name than it was opened by may have been renamed behind our back. */
static void close_writer(const struct file *file, int fd)
{
	if (dirty_marks_hash_name(fd) == file->name_hash)
		return;
	dirty_marks_set_for_descriptor(fd);
	file_put(file_remove(fd));
}

static bool is_private(int fd)
{
	const uintptr_t value = fd_table_read(fd);

	return (value & FD_TABLE_PRIVATE) && !fd_table_is_cached(value);
}

/* A vfork child just closes a placeholder, but may yet need the shim's own descriptors. */
static uintptr_t peek_to_close(int fd)
{
	if (critical_in_vfork_child())
		return is_private(fd) && !critical_is_inside() ? FD_TABLE_PRIVATE : 0;
	return file_peek(fd);
}

long fd_close(int fd)
{
	const uintptr_t value = peek_to_close(fd);
	enum file_placeholder placeholder;
	struct file *file;
	long rc = 0;

	if (value & FD_TABLE_PRIVATE)
		return -EBADF;
	if (!value) {
		fd_cache_note_closing(fd);
		return SHIM_PASS;
	}
	file = file_remove(fd);
	if (file && file->state == FILE_WRITER)
		close_writer(file, fd);
	placeholder = file ? file->placeholder : PLACEHOLDER_CHANGED;
	if (placeholder == PLACEHOLDER_CHANGED)
		rc = SYS(close, fd_cache_note_closing(fd));
	else
		fd_cache_put(fd, placeholder == PLACEHOLDER_CLOEXEC);
	file_put(file);
	return rc;
}

/* The placeholder under a file's number is no longer as it was made. */
static void forbid_reuse(int fd)
{
	struct file *file = critical_in_vfork_child() ? NULL : file_get(fd);

	if (file)
		file->placeholder = PLACEHOLDER_CHANGED;
	file_put(file);
}

/* Closes the files in the range, and has the kernel close what lies between our own. */
static long close_around_private(unsigned first, unsigned last, int flags)
{
	const bool edits_table = !critical_in_vfork_child();
	const unsigned limit = fd_table_limit();
	long rc = 0;

	for (unsigned fd = first; fd <= last && fd < limit; fd++) {
		struct file *file = edits_table ? file_remove((int)fd) : NULL;

		if (file) {
			SYS(close, fd);
			file_put(file);
		} else if (is_private((int)fd)) {
			if (first < fd && rc == 0)
				rc = SYS(close_range, first, fd - 1, flags);
			first = fd + 1;
		}
	}
	return first <= last && rc == 0 ? SYS(close_range, first, last, flags) : rc;
}

long fd_close_range(unsigned first, unsigned last, int flags)
{
	long rc;

	fd_cache_close_all();
	for (unsigned fd = first;
	     (flags & CLOSE_RANGE_CLOEXEC) && fd <= last && fd < (unsigned)fd_table_file_limit();
	     fd++)
		forbid_reuse((int)fd);
	if (first > last || (flags & ~CLOSE_RANGE_UNSHARE))
		return SYS(close_range, first, last, flags);
	fd_cache_note_closing((int)first);
	critical_lock();
	rc = close_around_private(first, last, flags);
	critical_unlock();
	return rc;
}

/* Enters `copy`, a new duplicate of the file's number, or passes its error on. Needs the lock. */
static long enter_duplicate(struct file *file, long copy)
{
	fd_table_cell *cell;

	if (copy < 0)
		return copy;
	cell = fd_table_ensure((int)copy, false);
	if (!cell) {
		SYS(close, copy);
		return -ENOMEM;
	}
	file_put(file_remove((int)copy));
	file->duplicated = true;
	file->placeholder = PLACEHOLDER_CHANGED;
	file->refs++;
	*cell = (uintptr_t)file;
	return copy;
}

/* libc reads the standard descriptors by itself. */
static long materialize_if_standard(long copy)
{
	if (copy >= 0 && copy <= STDERR_FILENO)
		materialize_fd((int)copy);
	return copy;
}

long fd_duplicate_file(struct file *file, int fd, int command, long lowest)
{
	long copy;

	critical_lock();
	do
		copy = enter_duplicate(file, SYS(fcntl, fd, command, lowest));
	while (copy == -EMFILE && packs_drop_idle());
	critical_unlock();
	return materialize_if_standard(copy);
}

long fd_duplicate_to(int from, int to, int flags, bool like_dup2)
{
	struct file *file, *replaced = NULL;
	long rc;

	if (critical_in_vfork_child() && is_private(to))
		inherit_all_in_vfork_child();
	if (!file_peek(from) && (critical_in_vfork_child() || !file_peek(to)))
		return SHIM_PASS;
	if (from == to && !like_dup2)
		return -EINVAL;
	if (file_peek(from) & FD_TABLE_PRIVATE)
		return -EBADF;
	if (from == to)
		return to;

	file = file_get(from);
	critical_lock();
	private_fd_vacate(to);
	rc = SYS(dup3, from, to, flags);
	if (rc >= 0)
		replaced = file_remove(to);
	if (file)
		rc = enter_duplicate(file, rc);
	critical_unlock();
	file_put(replaced);
	file_put(file);
	return materialize_if_standard(rc);
}

int fd_move_up(int fd)
{
	long high = fd_control(fd, F_DUPFD_CLOEXEC, HIGH_FD_MIN);

	if (high == SHIM_PASS)
		high = SYS(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD_MIN);
	if (high < 0)
		return fd;
	if (fd_close(fd) == SHIM_PASS)
		SYS(close, fd);
	fd_cache_close_all();
	return (int)high;
}

long fd_fixed_result(int fd, long result)
{
	struct file *file = refresh_get(fd);
	bool is_virtual = file_is_virtual(file);

	file_put(file);
	return is_virtual ? result : SHIM_PASS;
}
