#include "cachestore/tally.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/drives.h"
#include "cachestore/format.h"
#include "cachestore/hash.h"
#include "cachestore/io.h"
#include "cachestore/reclaim.h"

static int add_file(const char *path, const char *name, void *sum)
{
	struct stat st;

	if (stat(path, &st) == 0)
		*(uint64_t *)sum += cs_hash(name, strlen(name), st.st_size);
	return 0;
}

static uint64_t fingerprint(const struct cs_dataset *dataset, const struct cs_index *index)
{
	uint64_t sum = index->stamp;

	cs_drive_each(dataset, CS_DIR_SLOTS, add_file, &sum);
	cs_drive_each(dataset, CS_DIR_PACKS, add_file, &sum);
	cs_drive_each(dataset, CS_DIR_LARGE, add_file, &sum);
	return sum;
}

static char *tally_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_TALLY, dataset->dir);
}

static uint64_t checksum_of(const struct cs_disk_tally *tally)
{
	return cs_hash(tally, offsetof(struct cs_disk_tally, checksum), 0);
}

/* All zeros if there is none that is sound. */
static struct cs_disk_tally read_stored(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int fd = cs_open(tally_path(path, dataset), O_RDONLY);
	struct cs_disk_tally tally;
	const bool sound = fd >= 0 && cs_read_at(fd, &tally, sizeof(tally), 0) == 0 &&
			   cs_header_check(&tally.header, CS_MAGIC_TALLY, dataset->uuid) == 0 &&
			   tally.checksum == checksum_of(&tally);

	if (fd >= 0)
		close(fd);
	return sound ? tally : (struct cs_disk_tally){ 0 };
}

int cs_tally_read(const struct cs_dataset *dataset, const struct cs_index *index,
		  struct cs_tally *out)
{
	const struct cs_disk_tally stored = read_stored(dataset);
	struct cs_survey survey = { stored.missing_files, stored.missing_bytes };
	struct cs_slots slots = { 0 };
	int rc = 0;

	if (stored.fingerprint != fingerprint(dataset, index))
		rc = cs_slots_open(&slots, dataset, index->next_id, false)
			     ?: cs_survey(index, &slots, &survey);
	cs_slots_close(&slots);
	*out = (struct cs_tally){ survey.missing_files, survey.missing_bytes, stored.filled_at };
	return rc;
}

uint64_t cs_tally_filled_at(const struct cs_dataset *dataset)
{
	return read_stored(dataset).filled_at;
}

int cs_tally_write(const struct cs_dataset *dataset, const struct cs_index *index,
		   uint64_t missing_files, uint64_t missing_bytes, bool filled)
{
	struct cs_disk_tally tally = {
		.header = cs_header_make(CS_MAGIC_TALLY, dataset->uuid),
		.fingerprint = fingerprint(dataset, index),
		.missing_files = missing_files,
		.missing_bytes = missing_bytes,
		.filled_at = filled ? cs_now() : cs_tally_filled_at(dataset),
	};
	char path[CS_PATH_MAX];
	int rc, fd = cs_open(tally_path(path, dataset), O_WRONLY | O_CREAT);

	if (fd < 0)
		return fd;
	/* In place and with no sync, so it works on a full disk. A torn one is counted again. */
	tally.checksum = checksum_of(&tally);
	rc = cs_share_like_parent(fd, path) ?: cs_write_at(fd, &tally, sizeof(tally), 0);
	return close(fd) == 0 || rc < 0 ? rc : -errno;
}
