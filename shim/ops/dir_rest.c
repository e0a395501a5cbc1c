/*
 * The index lists names in byte order, and the file's position is that of the first name which the
 * program has not got. So the rest of the listing is the source's names from that one on.
 */
#include "shim/ops/dir_rest.h"

#include <dirent.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool is_listed_already(const char *name, struct cs_bytes next)
{
	const size_t length = strlen(name);
	const int order = memcmp(name, next.data, MIN(length, next.length));

	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return true;
	return order < 0 || (order == 0 && length < next.length);
}

/* Returns the length of the records that are left. The buffer need not be aligned. */
static long remove_listed(char *buffer, long total, struct cs_bytes next)
{
	unsigned short length;
	long kept = 0;

	for (long at = 0; at < total; at += length) {
		memcpy(&length, buffer + at + offsetof(struct dirent64, d_reclen), sizeof(length));
		if (is_listed_already(buffer + at + offsetof(struct dirent64, d_name), next))
			continue;
		memmove(buffer + kept, buffer + at, length);
		kept += length;
	}
	return kept;
}

long dir_rest_read(struct file *file, int fd, char *buffer, size_t size)
{
	const struct listed_file *dir = &file->listed;
	struct cs_scan scan;
	long kept = 0;

	if (cs_scan_dir(&scan, &dir->dataset->index, dir->entry.id, file->offset) != 1 ||
	    dataset_index_was_lost(dir->dataset))
		return -EIO;
	if (!atomic_exchange(&file->lists_rest, true))
		SYS(lseek, fd, 0, SEEK_SET);
	while (kept == 0) {
		const long total = SYS(getdents64, fd, buffer, size);

		if (total <= 0)
			return total;
		kept = remove_listed(buffer, total, scan.name);
	}
	return kept;
}
