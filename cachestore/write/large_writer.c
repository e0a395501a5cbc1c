/*
 * Writes, labels and removes large files. A draft has the name that the finished file will have,
 * and is on the same drive, so a rename is enough to move it from `scratch` to `large`.
 */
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
	const unsigned drive = cs_drive_choose(dataset, id, size);
	char path[CS_PATH_MAX], name[CS_LARGE_NAME_MAX];

	cs_large_name(name, dataset, id);
	cs_drive_path(path, dataset, drive, CS_DIR_SCRATCH, name);
	return cs_open(path, O_WRONLY | O_CREAT | O_EXCL);
}

int cs_large_open_direct(const struct cs_dataset *dataset, uint64_t id, uint64_t size)
{
	char path[CS_PATH_MAX];
	int fd, rc;

	fd = cs_open(cs_large_path(path, dataset, CS_DIR_SCRATCH, id), O_WRONLY | O_DIRECT);
	if (fd < 0)
		return fd;
	/*
	 * The kernel runs direct writes one at a time if they extend the file. With the whole file
	 * allocated first, they can run in parallel.
	 */
	if (fallocate(fd, 0, 0, (off_t)size) == 0)
		return fd;
	rc = -errno;
	close(fd);
	return rc;
}

int cs_large_write(int fd, const void *data, size_t length, uint64_t offset)
{
	const int rc = cs_write_at(fd, data, length, offset);

	/* This only starts the writeback early. The final sync reports any error. */
	if (rc == 0)
		sync_file_range(fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
	return rc;
}

void cs_large_label(int fd, const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	const struct timespec times[] = { entry->mtime, entry->mtime };
	char value[sizeof(dataset->seed) + CS_RECORD_MAX];
	char *record = mempcpy(value, &dataset->seed, sizeof(dataset->seed));
	const size_t record_length = cs_entry_encode(entry, record);

	fsetxattr(fd, CS_LARGE_ATTRIBUTE, value, sizeof(dataset->seed) + record_length, 0);
	futimens(fd, times);
	fchmod(fd, CS_LARGE_MODE);
}

int cs_large_finish(int fd, struct cs_slots *slots, const struct cs_entry *entry, uint64_t checksum)
{
	const struct cs_slot empty = { .pack = CS_PACK_NONE };
	const struct cs_slot stored = { .pack = CS_PACK_LARGE, .checksum = checksum };
	const struct cs_dataset *dataset = slots->dataset;
	char draft[CS_PATH_MAX], path[CS_PATH_MAX], name[CS_LARGE_NAME_MAX];
	unsigned drive;
	int rc;

	cs_large_name(name, dataset, entry->id);
	drive = cs_drive_find(dataset, entry->id, CS_DIR_SCRATCH, name);
	cs_drive_path(draft, dataset, drive, CS_DIR_SCRATCH, name);
	cs_drive_path(path, dataset, drive, CS_DIR_LARGE, name);

	/*
	 * The bytes are synced before the file gets its name, and the name is synced before the
	 * slot changes. So after a crash, a slot never points to a file that is missing or
	 * incomplete.
	 */
	cs_large_label(fd, dataset, entry);
	rc = cs_sync_close(fd, 0);
	if (rc == 0)
		rc = cs_rename(draft, path, 0);
	if (rc != 0) {
		unlink(draft);
		return rc;
	}
	cs_slots_swap(slots, entry->id, empty, stored);
	return 0;
}

void cs_large_discard(int fd, const struct cs_dataset *dataset, uint64_t id)
{
	char path[CS_PATH_MAX];

	close(fd);
	unlink(cs_large_path(path, dataset, CS_DIR_SCRATCH, id));
}

int cs_large_set_shared(const struct cs_dataset *dataset, uint64_t id, bool shared)
{
	const mode_t mode = shared ? CS_LARGE_SHARED_MODE : CS_LARGE_MODE;
	char path[CS_PATH_MAX];

	cs_large_path(path, dataset, CS_DIR_LARGE, id);
	return chmod(path, mode) == 0 ? 0 : -errno;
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
	int64_t headroom;
	int fd, rc;

	rc = cs_run_writable_dir(dir, dataset->cache->dir);
	if (rc == 0)
		rc = cs_min_free_headroom(dir, min_free, &headroom);
	if (rc != 0)
		return rc;
	if (headroom < (int64_t)size)
		return -ENOSPC;
	fd = cs_open(dir, O_RDWR | O_TMPFILE);
	if (fd < 0)
		return fd;
	/* The space is allocated now, because the disk may fill up while the bytes are fetched. */
	if (fallocate(fd, 0, 0, (off_t)size) == 0 || errno == EOPNOTSUPP)
		return fd;
	rc = -errno;
	close(fd);
	return rc;
}

struct pruning {
	const struct cs_dataset *dataset;
	bool (*wanted)(uint64_t id, void *arg);
	void *arg;
	int removed;
};

/*
 * Returns whether `path` is the file that a reader would open for that id. It is not if it has
 * another dataset's seed in its name, or if a reader would first find a copy on another drive.
 */
static bool is_readers_copy(const struct cs_dataset *dataset, uint64_t id, const char *path)
{
	char expected[CS_PATH_MAX];

	return strcmp(path, cs_large_path(expected, dataset, CS_DIR_LARGE, id)) == 0;
}

static int prune_file(const char *path, const char *name, void *arg)
{
	const uint64_t id = strtoull(name, NULL, 16);
	struct pruning *pruning = arg;

	if (pruning->wanted(id, pruning->arg) && is_readers_copy(pruning->dataset, id, path))
		return 0;
	pruning->removed++;
	return cs_drive_remove(path);
}

int cs_large_prune(const struct cs_dataset *dataset, bool (*wanted)(uint64_t id, void *arg),
		   void *arg)
{
	struct pruning pruning = { .dataset = dataset, .wanted = wanted, .arg = arg };
	const int rc = cs_drive_each(dataset, CS_DIR_LARGE, prune_file, &pruning);

	return rc < 0 ? rc : pruning.removed;
}
