/*
 * Reads and writes the stored size of a dataset's large files.
 *
 * The sum carries a fingerprint of the times of their directories, which show any file that comes
 * or goes. They do not show a partial file that grows. So a writer first marks the sum as running,
 * durably, and such a sum is believed only for as long as that writer holds a lock on it.
 */
#include "cachestore/space/large_usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <unistd.h>

#include "cachestore/host/base/space_format.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/large_files.h"

#define RUNNING_FINGERPRINT UINT64_MAX
#define RUNNING_LOCK_OFFSET 0
/* A read may overlap the writer's write, but hardly several times in a row. */
#define READ_ATTEMPTS 3
/* The clock of a file system moves in steps, of which the longest are shorter than this. */
#define CLOCK_STEP_SECONDS 3

/* Calls `visit` for each directory of large files, on each drive that has it. */
static void each_dir(const struct cs_dataset *dataset,
		     void (*visit)(const char *path, const struct stat *st, void *arg), void *arg)
{
	char path[CS_PATH_MAX];
	struct stat st;

	for (unsigned drive = 0; drive < dataset->cache->drive_count; drive++)
		for (size_t i = 0; i < CS_LARGE_DIR_COUNT; i++)
			if (stat(cs_drive_path(path, dataset, drive, cs_large_dirs[i], ""), &st) ==
			    0)
				visit(path, &st, arg);
}

static void add_to_fingerprint(const char *path, const struct stat *st, void *sum)
{
	const uint64_t marks[] = { st->st_ino, cs_nanoseconds(st->st_mtim),
				   cs_nanoseconds(st->st_ctim) };

	(void)path;
	*(uint64_t *)sum += cs_hash(marks, sizeof(marks), 0);
}

uint64_t cs_large_fingerprint(const struct cs_dataset *dataset)
{
	uint64_t sum = 0;

	each_dir(dataset, add_to_fingerprint, &sum);
	return sum;
}

/* A change within the same step of the clock would leave a recent time as it is. */
static void backdate(const char *path, const struct stat *st, void *unused)
{
	const time_t past = time(NULL) - CLOCK_STEP_SECONDS;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = past } };

	(void)unused;
	if (st->st_mtim.tv_sec > past)
		utimensat(AT_FDCWD, path, times, 0);
}

static int add_file(const char *path, const char *name, void *sum)
{
	struct stat st;

	(void)name;
	if (lstat(path, &st) == 0)
		*(uint64_t *)sum += (uint64_t)st.st_blocks * S_BLKSIZE;
	return 0;
}

static uint64_t measure(const struct cs_dataset *dataset)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < CS_LARGE_DIR_COUNT; i++)
		cs_drive_each(dataset, cs_large_dirs[i], add_file, &sum);
	return sum;
}

static char *usage_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_LARGE_USAGE, dataset->dir);
}

static uint64_t checksum_of(const struct cs_disk_large_usage *stored)
{
	return cs_hash(stored, offsetof(struct cs_disk_large_usage, checksum), 0);
}

/* The fingerprint has the inodes of the directories, so the UUID need not be compared. */
static bool read_and_check(int fd, const struct cs_dataset *dataset, uint64_t *bytes)
{
	struct cs_disk_large_usage stored;

	if (cs_read_at(fd, &stored, sizeof(stored), 0) < 0 ||
	    stored.checksum != checksum_of(&stored))
		return false;
	if (cs_header_check(&stored.header, CS_MAGIC_LARGE_USAGE, NULL) < 0)
		return false;
	*bytes = stored.bytes;
	if (stored.fingerprint == RUNNING_FINGERPRINT)
		return cs_locked_range(fd, RUNNING_LOCK_OFFSET, 1) > 0;
	return stored.fingerprint == cs_large_fingerprint(dataset);
}

/* Returns whether there is a stored sum that can be believed. */
static bool read_stored(const struct cs_dataset *dataset, uint64_t *bytes)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(usage_path(path, dataset), O_RDONLY);
	bool believed = false;

	if (fd < 0)
		return false;
	for (int i = 0; i < READ_ATTEMPTS && !believed; i++)
		believed = read_and_check(fd, dataset, bytes);
	close(fd);
	return believed;
}

uint64_t cs_large_usage(const struct cs_dataset *dataset)
{
	uint64_t bytes;

	return read_stored(dataset, &bytes) ? bytes : measure(dataset);
}

static int open_for_writing(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(usage_path(path, dataset), O_RDWR | O_CREAT);
	int rc;

	if (fd < 0)
		return fd;
	rc = cs_permissions_like_parent(fd, path);
	if (rc < 0) {
		close(fd);
		return rc;
	}
	return fd;
}

static int write_stored(int fd, const struct cs_dataset *dataset, uint64_t fingerprint,
			uint64_t bytes)
{
	struct cs_disk_large_usage stored = {
		.header = cs_header_make(CS_MAGIC_LARGE_USAGE, dataset->uuid),
		.fingerprint = fingerprint,
		.bytes = bytes,
	};

	stored.checksum = checksum_of(&stored);
	return cs_write_at(fd, &stored, sizeof(stored), 0);
}

static uint64_t backdated_fingerprint(const struct cs_dataset *dataset)
{
	each_dir(dataset, backdate, NULL);
	return cs_large_fingerprint(dataset);
}

void cs_large_usage_remeasure(const struct cs_dataset *dataset)
{
	/* The fingerprint comes first, so that a change during the measurement outdates it. */
	const uint64_t fingerprint = backdated_fingerprint(dataset);
	const int fd = open_for_writing(dataset);

	if (fd < 0)
		return;
	write_stored(fd, dataset, fingerprint, measure(dataset));
	close(fd);
}

void cs_large_usage_refresh(const struct cs_dataset *dataset)
{
	uint64_t bytes;

	if (!read_stored(dataset, &bytes))
		cs_large_usage_remeasure(dataset);
}

int cs_large_usage_forget(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];

	if (unlink(usage_path(path, dataset)) != 0)
		return errno == ENOENT ? 0 : -errno;
	return cs_sync_parent(path);
}

int cs_running_usage_open(struct cs_running_usage *usage, const struct cs_dataset *dataset)
{
	uint64_t bytes;
	int fd, rc;

	if (usage->dataset)
		return 0;
	bytes = cs_large_usage(dataset);
	fd = open_for_writing(dataset);
	if (fd < 0)
		return fd;
	rc = write_stored(fd, dataset, RUNNING_FINGERPRINT, bytes);
	if (rc == 0 && fdatasync(fd) != 0)
		rc = -errno;
	if (rc < 0) {
		close(fd);
		return rc;
	}
	/* The lock comes last, lest it vouch for the sum that a killed writer has left. */
	cs_lock_range(fd, F_RDLCK, RUNNING_LOCK_OFFSET, 1);
	*usage = (struct cs_running_usage){ .dataset = dataset, .fd = fd, .bytes = bytes };
	return 0;
}

void cs_running_usage_change(struct cs_running_usage *usage, uint64_t before, uint64_t after)
{
	if (!usage->dataset || before == after)
		return;
	usage->bytes += after;
	usage->bytes -= MIN(before, usage->bytes);
	if (write_stored(usage->fd, usage->dataset, RUNNING_FINGERPRINT, usage->bytes) < 0)
		cs_lock_range(usage->fd, F_UNLCK, RUNNING_LOCK_OFFSET, 1);
}

void cs_running_usage_close(struct cs_running_usage *usage)
{
	if (!usage->dataset)
		return;
	write_stored(usage->fd, usage->dataset, backdated_fingerprint(usage->dataset),
		     usage->bytes);
	close(usage->fd);
	usage->dataset = NULL;
}
