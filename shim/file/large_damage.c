/*
 * Goes to the source for a damaged large file. A source directory is read through a private
 * descriptor, and any other source through the agent, as the ranges of a miss are.
 */
#include "shim/file/large_damage.h"

#include <stdio.h>

#include "cachestore/host/read/blocks.h"
#include "shim/base/config.h"
#include "shim/base/slab.h"
#include "shim/dataset/checked.h"
#include "shim/dataset/source_file.h"
#include "shim/dataset/warn.h"
#include "shim/file/materialize.h"

/* Gives an inherited file the path and the entry that a scan has found. Call it with the lock. */
static void set_name(struct file *file, const struct cs_scan *scan)
{
	char *path = file->long_path ? NULL : slab_get_text();

	if (!path)
		return;
	snprintf(path, SLAB_TEXT_SIZE, "%s%s%.*s/%.*s", file->listed.dataset->prefix,
		 scan->dir_path.length ? "/" : "", (int)scan->dir_path.length,
		 (const char *)scan->dir_path.data, (int)scan->name.length,
		 (const char *)scan->name.data);
	file->listed.entry = scan->entry;
	file->listed.path = path;
	file->long_path = path;
	file->lacks_name = false;
}

/* An inherited file is known only by its id. Only damage is worth a scan of the index for it. */
static void find_name(struct file *file)
{
	const struct listed_file *listed = &file->listed;
	struct cs_scan scan;
	int rc;

	if (dataset_load(listed->dataset) < 0)
		return;
	rc = cs_scan_all(&scan, &listed->dataset->index);
	while (rc == 1 && scan.entry.id != listed->entry.id)
		rc = cs_scan_next(&scan);
	if (rc != 1 || scan.entry.size != listed->entry.size)
		return;
	critical_lock();
	set_name(file, &scan);
	critical_unlock();
}

/* Reports damage, and returns whether the source may be asked for the file. */
static bool note_damage(struct file *file, int error)
{
	if (!atomic_exchange(&file->is_damaged, true))
		checked_report_damage(file->listed.dataset, file->listed.entry.id);
	if (file->lacks_name)
		find_name(file);
	warn_damaged(&file->listed, error);
	return !file->lacks_name && !config.misses_fail;
}

/* It stays open with the file, since closing it would end the program's range locks there. */
static int open_source(struct file *file)
{
	const int fd = source_file_open(&file->listed, O_CLOEXEC);
	int rc = 0;

	if (fd < 0)
		return fd;
	critical_lock();
	/* Another thread may have opened it meanwhile, and may be reading from that. */
	if (cs_private_fd_get(&file->source_fd) < 0)
		rc = private_fd_adopt(&file->source_fd, fd);
	else
		SYS(close, fd);
	critical_unlock();
	return rc;
}

/* -EINTR: the read must be repeated. */
static long read_open_source(struct file *file, char *data, size_t length, uint64_t offset)
{
	const int fd = cs_private_fd_get(&file->source_fd);
	const long n = SYS(pread64, fd, data, length, offset);
	struct stat st;
	const bool is_listed =
		sys_fstat(fd, &st) == 0 && cs_entry_matches(&file->listed.entry, &st);

	/* If the descriptor has moved to another number, that may have been another file. */
	if (cs_private_fd_get(&file->source_fd) != fd)
		return -EINTR;
	return is_listed && n != 0 ? n : -EIO;
}

static long read_directory(struct file *file, char *data, size_t length, uint64_t offset)
{
	long n;

	do {
		if (cs_private_fd_get(&file->source_fd) < 0 && open_source(file) < 0)
			return -EIO;
		n = read_open_source(file, data, length, offset);
	} while (n == -EINTR);
	return n;
}

static long read_from_agent(struct file *file, char *data, size_t length, uint64_t offset)
{
	const int rc = miss_read(&file->kept_range, &file->listed, data, length, offset);

	return rc < 0 ? rc : (long)length;
}

long large_damage_read(struct file *file, int error, char *data, size_t length, uint64_t offset)
{
	/* It stops at the end of the span, since the cache may have the next one intact. */
	const size_t in_span = MIN(length, CS_SPAN_SIZE - offset % CS_SPAN_SIZE);
	long n;

	if (!note_damage(file, error))
		return -EIO;
	if (content_is_file_at_source(file->listed.dataset, &file->listed.entry))
		n = read_directory(file, data, in_span, offset);
	else
		n = read_from_agent(file, data, in_span, offset);
	return n < 0 && n != -EFAULT ? -EIO : n;
}

int large_damage_replace(struct file *file, int error)
{
	return note_damage(file, error) ? materialize_recover(file, error) : -EIO;
}
