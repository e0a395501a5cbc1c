/* Writes, labels and removes large files. */
#include "cachestore/write/large_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/run_dir.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/min_free.h"
#include "cachestore/write/slot_update.h"

int cs_large_begin(const struct cs_dataset *dataset, uint64_t id, uint64_t size)
{
	char path[CS_PATH_MAX], name[CS_LARGE_NAME_MAX];

	cs_drive_path(path, dataset, cs_drive_choose(dataset, id, size), CS_DIR_SCRATCH,
		      cs_large_name(name, dataset, id));
	return cs_open(path, O_WRONLY | O_CREAT | O_EXCL);
}

int cs_large_open_direct(const struct cs_dataset *dataset, uint64_t id, uint64_t size)
{
	char path[CS_PATH_MAX];
	int rc, fd = cs_open(cs_large_path(path, dataset, CS_DIR_SCRATCH, id), O_WRONLY | O_DIRECT);

	/* Writes that extend a file take turns, and those within it need not. */
	if (fd < 0 || fallocate(fd, 0, 0, (off_t)size) == 0)
		return fd;
	rc = -errno;
	close(fd);
	return rc;
}

int cs_large_write(int fd, const void *data, size_t length, uint64_t offset)
{
	int rc = cs_write_at(fd, data, length, offset);

	/* Only a head start for the sync, which reports any error. */
	if (rc == 0)
		sync_file_range(fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
	return rc;
}

void cs_large_label(int fd, const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	const struct timespec times[] = { entry->mtime, entry->mtime };
	char value[sizeof(dataset->seed) + CS_RECORD_MAX];
	size_t length =
		cs_entry_encode(entry, mempcpy(value, &dataset->seed, sizeof(dataset->seed)));

	fsetxattr(fd, CS_LARGE_ATTRIBUTE, value, sizeof(dataset->seed) + length, 0);
	futimens(fd, times);
	fchmod(fd, CS_LARGE_MODE);
}

int cs_large_finish(int fd, struct cs_slots *slots, const struct cs_entry *entry, uint64_t checksum)
{
	const struct cs_slot none = { 0 }, slot = { .pack = CS_PACK_LARGE, .checksum = checksum };
	const struct cs_dataset *dataset = slots->dataset;
	char draft[CS_PATH_MAX], path[CS_PATH_MAX], name[CS_LARGE_NAME_MAX];
	const unsigned drive = cs_drive_find(dataset, entry->id, CS_DIR_SCRATCH,
					     cs_large_name(name, dataset, entry->id));
	int rc;

	cs_drive_path(draft, dataset, drive, CS_DIR_SCRATCH, name);
	cs_drive_path(path, dataset, drive, CS_DIR_LARGE, name);
	cs_large_label(fd, dataset, entry);
	rc = cs_sync_close(fd, 0) ?: cs_rename(draft, path, 0);
	if (rc == 0)
		cs_slots_swap(slots, entry->id, none, slot);
	else
		unlink(draft);
	return rc;
}

void cs_large_discard(int fd, const struct cs_dataset *dataset, uint64_t id)
{
	char path[CS_PATH_MAX];

	close(fd);
	unlink(cs_large_path(path, dataset, CS_DIR_SCRATCH, id));
}

int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared)
{
	char path[CS_PATH_MAX];

	cs_large_path(path, dataset, CS_DIR_LARGE, id);
	return chmod(path, shared ? CS_LARGE_SHARED_MODE : CS_LARGE_MODE) == 0 ? 0 : -errno;
}

int cs_large_remove(const struct cs_dataset *dataset, uint64_t id)
{
	char path[CS_PATH_MAX];

	return cs_drive_remove(cs_large_path(path, dataset, CS_DIR_LARGE, id));
}

int cs_large_begin_nameless(const struct cs_dataset *dataset, uint64_t size)
{
	const struct cs_min_free min_free = cs_min_free_of(&dataset->definition);
	char dir[CS_PATH_MAX];
	int64_t spare = 0;
	int fd;
	int rc = cs_run_writable_dir(dir, dataset->cache->dir)
			 ?: cs_min_free_headroom(dir, min_free, &spare);

	if (rc < 0 || spare < (int64_t)size)
		return rc ?: -ENOSPC;
	fd = cs_open(dir, O_RDWR | O_TMPFILE);
	/* At once, since the disk may fill up while the bytes are on their way. */
	if (fd >= 0 && fallocate(fd, 0, 0, (off_t)size) != 0 && errno != EOPNOTSUPP)
		rc = -errno;
	if (rc < 0)
		close(fd);
	return rc ?: fd;
}

struct pruning {
	const struct cs_dataset *dataset;
	bool (*wanted)(uint64_t id, void *arg);
	void *arg;
	int removed;
};

static int prune_name(const char *path, const char *name, void *arg)
{
	const uint64_t id = strtoull(name, NULL, 16);
	struct pruning *pruning = arg;
	char rightful[CS_PATH_MAX];

	if (pruning->wanted(id, pruning->arg) &&
	    strcmp(path, cs_large_path(rightful, pruning->dataset, CS_DIR_LARGE, id)) == 0)
		return 0;
	pruning->removed++;
	return cs_drive_remove(path);
}

int cs_large_prune(const struct cs_dataset *dataset, bool (*wanted)(uint64_t id, void *arg),
		   void *arg)
{
	struct pruning pruning = { dataset, wanted, arg, 0 };
	int rc = cs_drive_each(dataset, CS_DIR_LARGE, prune_name, &pruning);

	return rc < 0 ? rc : pruning.removed;
}
