/*
 * Makes and removes packs. Their numbers come from a counter file, which is locked while one is
 * taken.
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

uint32_t cs_pack_number_of(const char *name)
{
	bool well_formed = strspn(name, "0123456789abcdef") == CS_PACK_DIGITS &&
			   strcmp(name + CS_PACK_DIGITS, CS_PACK_SUFFIX) == 0;

	return well_formed ? strtoul(name, NULL, 16) : CS_PACK_NONE;
}

static int count_pack(const char *path, const char *name, void *count)
{
	(void)path;
	*(unsigned *)count += cs_pack_number_of(name) != CS_PACK_NONE;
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
	return (struct cs_disk_counter){ cs_header_make(CS_MAGIC_COUNTER, dataset->uuid), next,
					 ~next };
}

/* Returns the counter's descriptor, locked. */
static int counter_open(const struct cs_dataset *dataset, int flags, uint32_t *next)
{
	char path[CS_PATH_MAX];
	int fd = cs_open_locked(counter_path(path, dataset), flags, LOCK_EX);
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
	const struct cs_disk_counter counter = counter_make(dataset, CS_PACK_NONE + 1);
	char path[CS_PATH_MAX];

	return cs_install(counter_path(path, dataset), &counter, sizeof(counter), sizeof(counter),
			  0);
}

int cs_pack_counter_check(const struct cs_dataset *dataset)
{
	uint32_t next;
	int fd = counter_open(dataset, O_RDONLY, &next);

	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

/* A reader may hold a removed pack open under its number, so a number is never used twice. */
static int take_number(const struct cs_dataset *dataset, uint32_t *number)
{
	int fd = counter_open(dataset, O_RDWR, number);
	struct cs_disk_counter counter;

	if (fd < 0)
		return fd;
	if (*number == CS_PACK_LARGE)
		return cs_sync_close(fd, -EOVERFLOW);
	counter = counter_make(dataset, *number + 1);
	return cs_sync_close(fd, cs_write_at(fd, &counter, sizeof(counter), 0));
}

int cs_pack_create(struct cs_pack *out, uint32_t *number, const struct cs_dataset *dataset,
		   uint32_t alignment, uint64_t size)
{
	struct cs_disk_pack head = { .alignment = alignment };
	int fd, rc = take_number(dataset, &head.number);
	char path[CS_PATH_MAX];

	if (rc < 0)
		return rc;
	cs_pack_path(path, dataset, cs_drive_choose(dataset, head.number, size), head.number);
	fd = cs_open(path, O_WRONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return fd;
	head.header = cs_header_make(CS_MAGIC_PACK, dataset->uuid);
	rc = cs_write_at(fd, &head, sizeof(head), 0);
	if (rc == 0)
		rc = cs_sync_parent(path);
	if (rc < 0) {
		unlink(path);
		close(fd);
		return rc;
	}
	*out = (struct cs_pack){ fd, alignment, roundup(sizeof(head), alignment) };
	*number = head.number;
	return 0;
}

int cs_pack_set_shared(const struct cs_dataset *dataset, uint32_t number, bool shared)
{
	struct cs_pack pack;
	int rc = cs_pack_open(&pack, dataset, number);

	if (rc != 0)
		return rc;
	rc = fchmod(pack.fd, shared ? 0644 : 0600) == 0 ? 0 : -errno;
	close(pack.fd);
	return rc;
}

int cs_pack_remove(const struct cs_dataset *dataset, uint32_t number)
{
	char path[CS_PATH_MAX];
	int rc = 0;

	/* A drive that has failed is no reason to keep the others' space. */
	for (unsigned drive = 0; rc == 0 && drive < dataset->cache->drive_count; drive++)
		if (access(cs_pack_path(path, dataset, drive, number), F_OK) == 0)
			rc = cs_drive_remove(path);
	return rc;
}
