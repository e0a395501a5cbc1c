/*
 * Creates and removes packs.
 *
 * A reader may still have a removed pack open, and knows it by its number. So a number must never
 * be used twice, even after a crash. The numbers come from a counter, the file `next-pack`, which
 * is advanced and synced before a pack is created.
 */
#include "cachestore/write/pack_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/slots.h"
#include "cachestore/write/drive_files.h"

#define FIRST_PACK_NUMBER (CS_PACK_NONE + 1)
#define PACK_MODE_PRIVATE 0600
#define PACK_MODE_SHARED 0644

uint32_t cs_pack_number_of(const char *name)
{
	if (strspn(name, "0123456789abcdef") != CS_PACK_DIGITS)
		return CS_PACK_NONE;
	if (strcmp(name + CS_PACK_DIGITS, CS_PACK_SUFFIX) != 0)
		return CS_PACK_NONE;
	return strtoul(name, NULL, 16);
}

static int count_pack(const char *path, const char *name, void *arg)
{
	unsigned *count = arg;

	(void)path;
	if (cs_pack_number_of(name) != CS_PACK_NONE)
		(*count)++;
	return 0;
}

unsigned cs_pack_count(const struct cs_dataset *dataset)
{
	unsigned count = 0;

	cs_drive_each(dataset, CS_DIR_PACKS, count_pack, &count);
	return count;
}

static char *counter_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_COUNTER, dataset->dir);
}

static struct cs_disk_counter counter_make(const struct cs_dataset *dataset, uint32_t next)
{
	return (struct cs_disk_counter){
		.header = cs_header_make(CS_MAGIC_COUNTER, dataset->uuid),
		.next_pack = next,
		.complement = ~next,
	};
}

/* Locks and reads the counter. Returns its descriptor, which holds the lock until it is closed. */
static int counter_open(const struct cs_dataset *dataset, int flags, uint32_t *next)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open_locked(counter_path(path, dataset), flags, LOCK_EX);
	struct cs_disk_counter counter;
	int rc;

	if (fd < 0)
		return fd == -ENOENT ? -EBADMSG : fd;
	rc = cs_read_at(fd, &counter, sizeof(counter), 0);
	if (rc == 0)
		rc = cs_header_check(&counter.header, CS_MAGIC_COUNTER, dataset->uuid);
	if (rc == 0 && counter.complement != ~counter.next_pack)
		rc = -EBADMSG;
	if (rc != 0) {
		close(fd);
		return rc;
	}
	*next = counter.next_pack;
	return fd;
}

int cs_pack_counter_create(const struct cs_dataset *dataset)
{
	const struct cs_disk_counter counter = counter_make(dataset, FIRST_PACK_NUMBER);
	char path[CS_PATH_MAX];

	counter_path(path, dataset);
	return cs_install(path, &counter, sizeof(counter), sizeof(counter), 0);
}

int cs_pack_counter_check(const struct cs_dataset *dataset)
{
	uint32_t next;
	const int fd = counter_open(dataset, O_RDONLY, &next);

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

/* Gets the next pack number, and advances the counter durably. */
static int allocate_number(const struct cs_dataset *dataset, uint32_t *number)
{
	const int fd = counter_open(dataset, O_RDWR, number);
	struct cs_disk_counter counter;
	int rc;

	if (fd < 0)
		return fd;
	/* In a slot, the highest number stands for a large file, so no pack may have it. */
	if (*number == CS_PACK_LARGE) {
		close(fd);
		return -EOVERFLOW;
	}
	counter = counter_make(dataset, *number + 1);
	rc = cs_write_at(fd, &counter, sizeof(counter), 0);
	return cs_sync_close(fd, rc);
}

int cs_pack_create(struct cs_pack *out, uint32_t *number, const struct cs_dataset *dataset,
		   uint32_t alignment, uint64_t size)
{
	struct cs_disk_pack head = {
		.header = cs_header_make(CS_MAGIC_PACK, dataset->uuid),
		.alignment = alignment,
	};
	char path[CS_PATH_MAX];
	unsigned drive;
	int fd, rc;

	rc = allocate_number(dataset, &head.number);
	if (rc < 0)
		return rc;
	drive = cs_drive_choose(dataset, head.number, size);
	fd = cs_open(cs_pack_path(path, dataset, drive, head.number), O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return fd;
	rc = cs_write_at(fd, &head, sizeof(head), 0);
	/* A commit syncs only the pack's content, so its name has to be made durable here. */
	if (rc == 0)
		rc = cs_sync_parent(path);
	if (rc < 0) {
		unlink(path);
		close(fd);
		return rc;
	}
	*out = (struct cs_pack){
		.fd = fd,
		.alignment = alignment,
		.size = roundup(sizeof(head), alignment),
	};
	*number = head.number;
	return 0;
}

int cs_pack_set_shared(const struct cs_dataset *dataset, uint32_t number, bool shared)
{
	struct cs_pack pack;
	int rc = cs_pack_open(&pack, dataset, number);

	if (rc != 0)
		return rc;
	if (fchmod(pack.fd, shared ? PACK_MODE_SHARED : PACK_MODE_PRIVATE) != 0)
		rc = -errno;
	close(pack.fd);
	return rc;
}

int cs_pack_remove(const struct cs_dataset *dataset, uint32_t number)
{
	char path[CS_PATH_MAX];
	int rc = 0;

	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++) {
		cs_pack_path(path, dataset, drive, number);
		/* This also skips a failed drive, which must not stop the removal elsewhere. */
		if (access(path, F_OK) == 0)
			rc = cs_drive_remove(path);
	}
	return rc;
}
