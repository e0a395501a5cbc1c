/*
 * Reads and writes a dataset's stored count of missing files.
 *
 * The count carries a fingerprint of the index, of each pack and segment, and of the directories of
 * large files, and is believed only while that matches. While a writer adds files, no fingerprint
 * would hold. So a running count has a special one, and is believed for as long as its writer holds
 * a lock on it.
 */
#include "cachestore/space/fill_stats.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/space/large_usage.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/drive_files.h"

/* A shared lock on this byte of the file says that a writer is keeping a running count. */
#define RUNNING_LOCK_OFFSET 0
/* A read may overlap that writer's write, but hardly several times in a row. */
#define READ_ATTEMPTS 3
/* This stands in for the fingerprint of a count that is out of date. */
#define NO_FINGERPRINT 0

/* The fingerprint is a sum, so that the order of the directory does not matter. */
static int add_to_fingerprint(const char *path, const char *name, void *sum)
{
	struct stat st;

	if (stat(path, &st) == 0)
		*(uint64_t *)sum +=
			cs_hash(name, strlen(name), st.st_size + cs_nanoseconds(st.st_mtim));
	return 0;
}

static uint64_t fingerprint(const struct cs_dataset *dataset, const struct cs_index *index)
{
	uint64_t sum = index->snapshot_id;

	cs_drive_each(dataset, CS_DIR_SLOTS, add_to_fingerprint, &sum);
	cs_drive_each(dataset, CS_DIR_PACKS, add_to_fingerprint, &sum);
	return sum + cs_large_fingerprint(dataset);
}

static uint64_t running_fingerprint(const struct cs_index *index)
{
	return ~index->snapshot_id;
}

static char *stats_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_FILL_STATS, dataset->dir);
}

static uint64_t checksum_of(const struct cs_disk_fill_stats *stored)
{
	return cs_hash(stored, offsetof(struct cs_disk_fill_stats, checksum), 0);
}

static int open_stats(const struct cs_dataset *dataset, int flags)
{
	char path[CS_PATH_MAX];

	return cs_open(stats_path(path, dataset), flags);
}

static bool is_valid(const struct cs_disk_fill_stats *stored, const struct cs_dataset *dataset)
{
	return cs_header_check(&stored->header, CS_MAGIC_FILL_STATS, dataset->uuid) == 0 &&
	       stored->checksum == checksum_of(stored);
}

/* Returns all zeros if there is no valid count. `fd` may be the error of a failed open. */
static struct cs_disk_fill_stats read_stored(int fd, const struct cs_dataset *dataset)
{
	struct cs_disk_fill_stats stored;

	for (int i = 0; i < READ_ATTEMPTS && fd >= 0; i++)
		if (cs_read_at(fd, &stored, sizeof(stored), 0) == 0 && is_valid(&stored, dataset))
			return stored;
	return (struct cs_disk_fill_stats){ 0 };
}

static uint64_t outcome_checksum(const struct cs_disk_fill_outcome *outcome)
{
	return cs_hash(outcome, offsetof(struct cs_disk_fill_outcome, checksum), 0);
}

/* Returns whether an undamaged outcome follows the count. It need not belong to that count. */
static bool read_outcome(int fd, struct cs_disk_fill_outcome *out)
{
	for (int i = 0; i < READ_ATTEMPTS; i++)
		if (cs_read_at(fd, out, sizeof(*out), sizeof(struct cs_disk_fill_stats)) == 0 &&
		    out->checksum == outcome_checksum(out))
			return true;
	return false;
}

/*
 * Overwrites the file without a sync, which works even on a full disk. A torn write fails the
 * checksum, and the reader then counts afresh.
 */
static int write_stored(int fd, const struct cs_dataset *dataset, uint64_t fingerprint,
			struct cs_fill_stats count)
{
	struct cs_disk_fill_stats stored = {
		.header = cs_header_make(CS_MAGIC_FILL_STATS, dataset->uuid),
		.fingerprint = fingerprint,
		.missing_files = count.missing_files,
		.missing_bytes = count.missing_bytes,
		.filled_at = count.filled_at,
	};

	stored.checksum = checksum_of(&stored);
	return cs_write_at(fd, &stored, sizeof(stored), 0);
}

/* Reads the stored count, and returns whether it can be believed. */
static bool read_and_check(int fd, const struct cs_dataset *dataset, const struct cs_index *index,
			   struct cs_fill_stats *out)
{
	const struct cs_disk_fill_stats stored = read_stored(fd, dataset);

	*out = (struct cs_fill_stats){
		.missing_files = stored.missing_files,
		.missing_bytes = stored.missing_bytes,
		.filled_at = stored.filled_at,
	};
	if (stored.fingerprint == running_fingerprint(index))
		return cs_locked_range(fd, RUNNING_LOCK_OFFSET, 1) > 0;
	return stored.fingerprint == fingerprint(dataset, index);
}

static int count_afresh(const struct cs_dataset *dataset, const struct cs_index *index,
			struct cs_fill_stats *out)
{
	struct cs_inventory inventory = { 0 };
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, dataset, index->next_id, false);

	if (rc == 0)
		rc = cs_inventory(index, &slots, &inventory);
	cs_slots_close(&slots);
	out->missing_files = inventory.missing_files;
	out->missing_bytes = inventory.missing_bytes;
	return rc;
}

int cs_fill_stats_read(const struct cs_dataset *dataset, const struct cs_index *index,
		       struct cs_fill_stats *out)
{
	const int fd = open_stats(dataset, O_RDONLY);
	bool believed = false;

	/* A writer may start or end between the reading of the count and its check. */
	for (int i = 0; i < READ_ATTEMPTS && !believed; i++)
		believed = read_and_check(fd, dataset, index, out);
	if (fd >= 0)
		close(fd);
	return believed ? 0 : count_afresh(dataset, index, out);
}

uint64_t cs_fill_stats_filled_at(const struct cs_dataset *dataset)
{
	const int fd = open_stats(dataset, O_RDONLY);
	const uint64_t filled_at = read_stored(fd, dataset).filled_at;

	if (fd >= 0)
		close(fd);
	return filled_at;
}

void cs_fill_stats_forget(const struct cs_dataset *dataset)
{
	const int fd = open_stats(dataset, O_RDWR);
	struct cs_fill_stats count = { 0 };

	if (fd < 0)
		return;
	count.filled_at = read_stored(fd, dataset).filled_at;
	write_stored(fd, dataset, NO_FINGERPRINT, count);
	close(fd);
}

bool cs_fill_stats_is_damaged(const struct cs_dataset *dataset)
{
	const int fd = open_stats(dataset, O_RDONLY);
	struct cs_disk_fill_outcome outcome;
	bool damaged;
	off_t size;

	if (fd < 0)
		return false;
	size = lseek(fd, 0, SEEK_END);
	/* An empty file is not damaged: its writer has made it, and is about to write it. */
	damaged = size > 0 && read_stored(fd, dataset).checksum == 0;
	if (size > (off_t)sizeof(struct cs_disk_fill_stats) && !read_outcome(fd, &outcome))
		damaged = true;
	close(fd);
	return damaged;
}

int cs_fill_stats_write(const struct cs_dataset *dataset, const struct cs_index *index,
			uint64_t missing_files, uint64_t missing_bytes, bool filled)
{
	const struct cs_fill_stats count = {
		.missing_files = missing_files,
		.missing_bytes = missing_bytes,
		.filled_at = filled ? cs_now() : cs_fill_stats_filled_at(dataset),
	};
	const int fd = open_stats(dataset, O_WRONLY | O_CREAT);
	char path[CS_PATH_MAX];
	int rc;

	if (fd < 0)
		return fd;
	cs_large_usage_refresh(dataset);
	rc = cs_permissions_like_parent(fd, stats_path(path, dataset));
	if (rc == 0)
		rc = write_stored(fd, dataset, fingerprint(dataset, index), count);
	if (close(fd) != 0 && rc == 0)
		rc = -errno;
	return rc;
}

/* The outcome lapses as soon as the count or the definition changes. */
static uint64_t binding_of(const struct cs_disk_fill_stats *stored,
			   const struct cs_dataset *dataset)
{
	return cs_hash(dataset->definition.text, dataset->definition.length, stored->checksum);
}

void cs_fill_outcome_write(const struct cs_dataset *dataset, struct cs_disk_fill_outcome outcome)
{
	const int fd = open_stats(dataset, O_RDWR);
	const struct cs_disk_fill_stats stored = read_stored(fd, dataset);

	if (fd < 0)
		return;
	outcome.binding = binding_of(&stored, dataset);
	outcome.checksum = outcome_checksum(&outcome);
	cs_write_at(fd, &outcome, sizeof(outcome), sizeof(stored));
	close(fd);
}

bool cs_fill_outcome_read(const struct cs_dataset *dataset, const struct cs_index *index,
			  struct cs_fill_stats *count, struct cs_disk_fill_outcome *out)
{
	const int fd = open_stats(dataset, O_RDONLY);
	const struct cs_disk_fill_stats stored = read_stored(fd, dataset);
	bool holds;

	if (fd < 0)
		return false;
	holds = read_outcome(fd, out) && out->binding == binding_of(&stored, dataset) &&
		read_and_check(fd, dataset, index, count);
	close(fd);
	return holds;
}

void cs_running_stats_open(struct cs_running_stats *running, const struct cs_dataset *dataset,
			   const struct cs_index *index)
{
	const int fd = open_stats(dataset, O_RDWR);

	*running = (struct cs_running_stats){ .dataset = dataset, .index = index, .fd = -1 };
	if (fd < 0)
		return;
	if (read_and_check(fd, dataset, index, &running->start) &&
	    cs_lock_range(fd, F_RDLCK, RUNNING_LOCK_OFFSET, 1) == 0)
		running->fd = fd;
	else
		close(fd);
	cs_running_stats_set(running, 0, 0);
}

static void write_running(const struct cs_running_stats *running, uint64_t fingerprint,
			  int64_t files, int64_t bytes)
{
	struct cs_fill_stats count = running->start;

	count.missing_files = MAX((int64_t)count.missing_files - files, 0);
	count.missing_bytes = MAX((int64_t)count.missing_bytes - bytes, 0);
	write_stored(running->fd, running->dataset, fingerprint, count);
}

void cs_running_stats_set(struct cs_running_stats *running, int64_t files, int64_t bytes)
{
	if (running->fd >= 0)
		write_running(running, running_fingerprint(running->index), files, bytes);
}

void cs_running_stats_close(struct cs_running_stats *running, int64_t files, int64_t bytes)
{
	if (running->fd < 0)
		return;
	write_running(running, fingerprint(running->dataset, running->index), files, bytes);
	close(running->fd);
}
