/* Writes large files with their holes, labels them, and gives a nameless copy its name. */
#include "cachestore/write/large_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/runtime/run_dir.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/large_files.h"
#include "cachestore/write/min_free.h"
#include "cachestore/write/slot_update.h"

int cs_large_write(int fd, const void *data, size_t length, uint64_t offset)
{
	const int rc = cs_write_at(fd, data, length, offset);

	/* This only starts the writeback early. The final sync reports any error. */
	if (rc == 0)
		sync_file_range(fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
	return rc;
}

bool cs_large_may_be_sparse(const struct cs_entry *entry)
{
	return entry->nlink > 0 && entry->blocks * S_BLKSIZE < entry->size / 2;
}

int cs_large_punch(int fd, uint64_t offset, uint64_t length)
{
	const int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

	return fallocate(fd, mode, (off_t)offset, (off_t)length) == 0 ? 0 : -errno;
}

/* Returns whether the first block of `length` bytes, which may be a short one, is all zeros. */
static bool starts_with_zeros(const char *data, size_t length)
{
	return *data == 0 && memcmp(data, data + 1, MIN(length, CS_BLOCK_SIZE) - 1) == 0;
}

/* Returns the length of the leading blocks that are all zeros, or that all are not. */
static size_t run_length(const char *data, size_t length, bool is_zeros)
{
	size_t run = CS_BLOCK_SIZE;

	while (run < length && starts_with_zeros(data + run, length - run) == is_zeros)
		run += CS_BLOCK_SIZE;
	return MIN(run, length);
}

static int write_run(const struct cs_sparse_file *file, const char *data, size_t length,
		     uint64_t offset)
{
	const bool is_aligned = (uintptr_t)data % CS_LARGE_ALIGNMENT == 0 &&
				length % CS_LARGE_ALIGNMENT == 0 &&
				offset % CS_LARGE_ALIGNMENT == 0;
	const int fd = is_aligned && file->direct_fd >= 0 ? file->direct_fd : file->fd;

	return cs_large_write(fd, data, length, offset);
}

int64_t cs_large_write_sparse(const struct cs_sparse_file *file, const char *data, size_t length,
			      uint64_t offset)
{
	int64_t holes = 0;
	size_t run;

	for (size_t at = 0; at < length; at += run) {
		const bool is_zeros = starts_with_zeros(data + at, length - at);
		int rc;

		run = run_length(data + at, length - at, is_zeros);
		if (is_zeros &&
		    (file->is_hollow || cs_large_punch(file->fd, offset + at, run) == 0)) {
			holes += (int64_t)run;
			continue;
		}
		rc = write_run(file, data + at, run, offset + at);
		if (rc < 0)
			return rc;
	}
	return holes;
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

void cs_large_restore_label(int fd, const struct cs_entry *entry)
{
	struct stat st;

	if (fstat(fd, &st) != 0)
		return;
	if (st.st_mode & S_IWUSR)
		fchmod(fd, st.st_mode & ALLPERMS & ~S_IWUSR);
	if (st.st_mtim.tv_sec != entry->mtime.tv_sec || st.st_mtim.tv_nsec != entry->mtime.tv_nsec)
		futimens(fd, (const struct timespec[]){ entry->mtime, entry->mtime });
}

/* The owner's copy goes on the drive that would cache it. Anyone else has to make do with `run`. */
static int find_nameless_dir(char dir[CS_PATH_MAX], const struct cs_dataset *dataset, uint64_t id,
			     uint64_t size)
{
	cs_drive_path(dir, dataset, cs_drive_choose(dataset, id, size), CS_DIR_SCRATCH, "");
	if (access(dir, W_OK) == 0)
		return 0;
	return cs_run_writable_dir(dir, dataset->cache->dir);
}

int cs_large_begin_nameless(const struct cs_dataset *dataset, uint64_t id, uint64_t size)
{
	const struct cs_min_free min_free = cs_min_free_of(&dataset->definition);
	char dir[CS_PATH_MAX];
	int64_t headroom;
	int fd, rc;

	rc = find_nameless_dir(dir, dataset, id, size);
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
	if (fallocate(fd, 0, 0, (off_t)size) == 0)
		return fd;
	if (errno == EOPNOTSUPP && ftruncate(fd, (off_t)size) == 0)
		return fd;
	rc = -errno;
	close(fd);
	return rc;
}

/* Names the copy in `large`, on whichever drive it lies, and makes that name durable. */
static int link_copy(const struct cs_table_build *copy)
{
	const struct cs_dataset *dataset = copy->dataset;
	char from[SYS_FD_PATH_MAX], to[CS_PATH_MAX];

	sys_fd_path(from, copy->fd);
	for (unsigned attempt = 0; attempt < dataset->cache->drive_count; attempt++) {
		const unsigned drive = cs_drive_at(dataset, copy->entry->id, attempt);

		cs_large_path_on(to, dataset, drive, CS_DIR_LARGE, copy->entry->id);
		if (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0)
			return cs_sync_parent(to);
	}
	return -EXDEV;
}

static int replace_with_copy(const struct cs_table_build *copy, bool shared)
{
	int rc;

	if (shared && fchmod(copy->fd, CS_LARGE_SHARED_MODE) != 0)
		return -errno;
	if (fsync(copy->fd) != 0)
		return -errno;
	rc = cs_large_remove(copy->dataset, copy->entry->id);
	return rc < 0 ? rc : link_copy(copy);
}

int cs_large_adopt(struct cs_table_build *copy, struct cs_slots *slots, bool shared)
{
	const uint64_t id = copy->entry->id;
	const unsigned drive = cs_drive_choose(copy->dataset, id, cs_table_size(copy->entry->size));
	const struct cs_slot empty = { .pack = CS_PACK_NONE };
	struct cs_slot stored = { .pack = CS_PACK_LARGE };
	int rc = cs_table_build(copy, drive);

	if (rc < 0)
		return rc;
	rc = replace_with_copy(copy, shared);
	if (rc < 0) {
		cs_table_discard(copy, drive);
		return rc;
	}
	rc = cs_table_install(copy, drive, shared);
	if (rc < 0)
		return rc;
	stored.checksum = copy->checksum;
	cs_slots_swap(slots, id, empty, stored);
	return 0;
}
