/*
 * Notices what has happened to an open file since it was last used.
 *
 * With a real file, a write shows at once through every descriptor. To match that, each use of a
 * served file compares the dataset's dirty sequence with the one that the file saw last. If they
 * differ and the file is now marked, it is switched to the source's own file.
 *
 * The difficulty is that the shim never had the source's inode open, and can find it only by name.
 * That name, and even the inode number, may belong to another file by now. A file that was removed
 * or replaced must keep its old bytes, as it would in the kernel.
 */
#include "shim/file/refresh.h"

#include <string.h>

#include "shim/base/log.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/live.h"
#include "shim/dataset/source_dir.h"
#include "shim/file/materialize.h"
#include "shim/file/offset.h"

/* Whether any name on the file's path has a dirty mark, from the dataset's root down. */
static bool path_is_marked(const struct listed_file *listed)
{
	const char *rest = listed->path + listed->dataset->prefix_length;
	uint64_t id = CS_ROOT_ID;

	while (!dirty_is_marked(listed->dataset, id)) {
		const char *name = rest + 1;
		size_t length;

		if (*rest == '\0')
			return false;
		length = strcspn(name, "/");
		id = cs_child_id(id, name, length);
		rest = name + length;
	}
	return true;
}

static bool content_is_marked(const struct listed_file *listed)
{
	return dirty_is_marked(listed->dataset, cs_dirty_set_inode_key(listed->entry.ino));
}

bool refresh_is_marked(const struct file *file)
{
	return content_is_marked(&file->listed) || path_is_marked(&file->listed);
}

/* Whether `fd`, which was just opened by name, is the file that the program has open. */
static bool is_same_file(const struct listed_file *listed, int fd)
{
	const struct cs_entry *entry = &listed->entry;
	struct cs_entry found;
	struct stat st;

	sys_fstat(fd, &st);
	found = cs_entry_from_stat(&st);
	if (cs_entry_same_version(entry, &found))
		return true;
	if ((found.mode & S_IFMT) != (entry->mode & S_IFMT))
		return false;
	if (found.ino != entry->ino && !(entry->flags & CS_ENTRY_LOOSE_INODE))
		return false;
	/*
	 * The inode number may have been reused for a new file of the same name. So a changed file
	 * counts as the same only if a mark explains the change, and it was not unlinked.
	 */
	if (!content_is_marked(listed) && !S_ISDIR(entry->mode))
		return false;
	return !dirty_is_marked(listed->dataset, dirty_unlinked_key(entry->ino));
}

/* Switches a file to the source if it has been marked, and its name still leads to it. */
static void follow_marks(struct file *file)
{
	const struct listed_file *listed = &file->listed;
	const int flags = materialize_flags(file) | O_NONBLOCK | O_NOCTTY;
	int real;

	if (!refresh_is_marked(file))
		return;
	/*
	 * If the shim already has a descriptor on the source's file, that is sure to be the right
	 * one.
	 */
	if (file->state == FILE_SOURCE) {
		file->state = FILE_PASSTHROUGH;
		return;
	}
	if (file_locks_source(file)) {
		materialize_from_lock(file);
		return;
	}
	real = source_dir_open(listed->dataset, listed->path,
			       S_ISLNK(listed->entry.mode) ? flags | O_NOFOLLOW : flags);
	if (real < 0)
		return;
	if (!is_same_file(listed, real)) {
		SYS(close, real);
		return;
	}
	log_debug("'%s' is being written: reading on from the source", listed->path);
	SYS(fcntl, real, F_SETFL, materialize_flags(file));
	materialize_from_changed(file, real);
}

/*
 * The name and the inode number may both have gone to a new file. Without marks only the time of
 * birth shows that, and not every source keeps one. So the switch is made only at the start or the
 * end of the file, which is where a program that polls it reads.
 */
void refresh_from_source(struct file *file, int fd, bool or_at_start)
{
	const struct listed_file *listed = &file->listed;
	const time_t now = sys_coarse_seconds();
	uint64_t offset;
	struct stat st;
	int real;

	if (file->checked_at == now)
		return;
	offset = offset_tell(file, fd);
	if (offset < listed->entry.size && !(or_at_start && offset == 0))
		return;
	file->checked_at = now;
	if (live_stat(AT_FDCWD, listed->path, &st, 0) < 0 || st.st_ino != listed->entry.ino ||
	    live_matches(&listed->entry, &st))
		return;
	if (live_was_born_after(listed->path, listed->entry.ctime))
		return;
	log_debug("'%s' has changed while it was open: reading on from the source", listed->path);
	real = source_dir_open(listed->dataset, listed->path, materialize_flags(file));
	materialize_from_changed(file, real);
}

/*
 * Catches up with the other processes that share the file: they may have changed its flags, or
 * materialized it.
 */
static void follow_sharers(struct file *file)
{
	file->flags = file->shared->flags;
	if (file_offset_has_moved(file))
		materialize_if_moved(file);
}

struct file *refresh_get_file(int fd)
{
	struct file *file = file_get(fd);
	uint64_t sequence = file_is_served(file) ? dirty_sequence(file->listed.dataset) : 0;

	if (file && file->shared)
		follow_sharers(file);
	if (sequence != 0 && sequence != file->marks_seen) {
		follow_marks(file);
		file->marks_seen = sequence;
	}
	return file;
}

void refresh_all(void)
{
	for (int fd = 0; fd < fd_table_file_limit(); fd++)
		file_put(refresh_get_file(fd));
}
