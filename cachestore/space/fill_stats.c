#include "cachestore/space/fill_stats.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/drive_files.h"

/* A shared lock on this byte says that a writer is still keeping a running count. */
#define AT_RUNNING 0
/* A read may overlap that writer's write, but hardly again and again. */
#define READ_ATTEMPTS 3

static int add_file(const char *path, const char *name, void *sum)
{
	struct stat st;

	if (stat(path, &st) == 0)
		*(uint64_t *)sum += cs_hash(name, strlen(name), st.st_size);
	return 0;
}

static uint64_t fingerprint(const struct cs_dataset *dataset, const struct cs_index *index)
{
	uint64_t sum = index->snapshot_id;

	cs_drive_each(dataset, CS_DIR_SLOTS, add_file, &sum);
	cs_drive_each(dataset, CS_DIR_PACKS, add_file, &sum);
	cs_drive_each(dataset, CS_DIR_LARGE, add_file, &sum);
	return sum;
}

static uint64_t running_fingerprint(const struct cs_index *index)
{
	return ~index->snapshot_id;
}

static char *tally_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_FILL_STATS, dataset->dir);
}

static uint64_t checksum_of(const struct cs_disk_fill_stats *tally)
{
	return cs_hash(tally, offsetof(struct cs_disk_fill_stats, checksum), 0);
}

static int open_tally(const struct cs_dataset *dataset, int flags)
{
	char path[CS_PATH_MAX];

	return cs_open(tally_path(path, dataset), flags);
}

/* All zeros if there is none that is sound. `fd` may be an error. */
static struct cs_disk_fill_stats read_stored(int fd, const struct cs_dataset *dataset)
{
	struct cs_disk_fill_stats tally;

	for (int i = 0; i < READ_ATTEMPTS && fd >= 0; i++)
		if (cs_read_at(fd, &tally, sizeof(tally), 0) == 0 &&
		    cs_header_check(&tally.header, CS_MAGIC_FILL_STATS, dataset->uuid) == 0 &&
		    tally.checksum == checksum_of(&tally))
			return tally;
	return (struct cs_disk_fill_stats){ 0 };
}

/* In place and with no sync, so it works on a full disk. A torn one is counted again. */
static int write_stored(int fd, const struct cs_dataset *dataset, uint64_t fingerprint,
			struct cs_fill_stats count)
{
	struct cs_disk_fill_stats tally = {
		.header = cs_header_make(CS_MAGIC_FILL_STATS, dataset->uuid),
		.fingerprint = fingerprint,
		.missing_files = count.missing_files,
		.missing_bytes = count.missing_bytes,
		.filled_at = count.filled_at,
	};

	tally.checksum = checksum_of(&tally);
	return cs_write_at(fd, &tally, sizeof(tally), 0);
}

/* Returns whether the stored count can be believed. */
static bool recall(int fd, const struct cs_dataset *dataset, const struct cs_index *index,
		   struct cs_fill_stats *out)
{
	const struct cs_disk_fill_stats stored = read_stored(fd, dataset);

	*out = (struct cs_fill_stats){ stored.missing_files, stored.missing_bytes,
				       stored.filled_at };
	if (stored.fingerprint == running_fingerprint(index))
		return cs_locked_range(fd, AT_RUNNING, 1);
	return stored.fingerprint == fingerprint(dataset, index);
}

static int count_afresh(const struct cs_dataset *dataset, const struct cs_index *index,
			struct cs_fill_stats *out)
{
	struct cs_inventory survey = { 0 };
	struct cs_slots slots = { 0 };
	int rc = cs_slots_open(&slots, dataset, index->next_id, false)
			 ?: cs_inventory(index, &slots, &survey);

	cs_slots_close(&slots);
	out->missing_files = survey.missing_files;
	out->missing_bytes = survey.missing_bytes;
	return rc;
}

int cs_fill_stats_read(const struct cs_dataset *dataset, const struct cs_index *index,
		       struct cs_fill_stats *out)
{
	const int fd = open_tally(dataset, O_RDONLY);
	bool believed = false;

	/* A writer may start or end between the two looks that each attempt takes. */
	for (int i = 0; i < READ_ATTEMPTS && !believed; i++)
		believed = recall(fd, dataset, index, out);
	if (fd >= 0)
		close(fd);
	return believed ? 0 : count_afresh(dataset, index, out);
}

uint64_t cs_fill_stats_filled_at(const struct cs_dataset *dataset)
{
	const int fd = open_tally(dataset, O_RDONLY);
	const uint64_t filled_at = read_stored(fd, dataset).filled_at;

	if (fd >= 0)
		close(fd);
	return filled_at;
}

void cs_fill_stats_forget(const struct cs_dataset *dataset)
{
	const int fd = open_tally(dataset, O_RDWR);

	if (fd < 0)
		return;
	write_stored(fd, dataset, 0,
		     (struct cs_fill_stats){ .filled_at = read_stored(fd, dataset).filled_at });
	close(fd);
}

bool cs_fill_stats_is_damaged(const struct cs_dataset *dataset)
{
	const int fd = open_tally(dataset, O_RDONLY);
	/* A writer that has only just made it has not written it yet. */
	const bool damaged =
		fd >= 0 && lseek(fd, 0, SEEK_END) > 0 && !read_stored(fd, dataset).checksum;

	if (fd >= 0)
		close(fd);
	return damaged;
}

int cs_fill_stats_write(const struct cs_dataset *dataset, const struct cs_index *index,
			uint64_t missing_files, uint64_t missing_bytes, bool filled)
{
	const struct cs_fill_stats count = { missing_files, missing_bytes,
					     filled ? cs_now() : cs_fill_stats_filled_at(dataset) };
	int rc, fd = open_tally(dataset, O_WRONLY | O_CREAT);
	char path[CS_PATH_MAX];

	if (fd < 0)
		return fd;
	rc = cs_permissions_like_parent(fd, tally_path(path, dataset))
		     ?: write_stored(fd, dataset, fingerprint(dataset, index), count);
	return close(fd) == 0 || rc < 0 ? rc : -errno;
}

void cs_running_stats_open(struct cs_running_stats *running, const struct cs_dataset *dataset,
			   const struct cs_index *index)
{
	const int fd = open_tally(dataset, O_RDWR);

	*running = (struct cs_running_stats){ dataset, index, .fd = -1 };
	if (fd < 0)
		return;
	if (recall(fd, dataset, index, &running->start) &&
	    cs_lock_range(fd, F_RDLCK, AT_RUNNING, 1) == 0)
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
