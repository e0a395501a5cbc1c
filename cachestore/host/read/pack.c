/* Finds a pack among the cache's drives, opens it, and checks its header. */
#include "cachestore/host/read/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/drives.h"

char *cs_pack_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		   uint32_t number)
{
	char name[CS_PACK_DIGITS + sizeof(CS_PACK_SUFFIX)];

	snprintf(name, sizeof(name), "%0*x" CS_PACK_SUFFIX, CS_PACK_DIGITS, number);
	return cs_drive_path(path, dataset, drive, CS_DIR_PACKS, name);
}

bool cs_pack_is_path(const char *path)
{
	return strstr(path, "/" CS_DIR_DATASETS "/") && strstr(path, "/" CS_DIR_PACKS "/") &&
	       strstr(path, CS_PACK_SUFFIX);
}

/* Reads a pack's header, and checks that it is the expected pack of this dataset. */
static int read_header(struct cs_disk_pack *head, int fd, const struct cs_dataset *dataset,
		       uint32_t number)
{
	int rc;

	/* The kernel's readahead would bring in the first files, and nobody would check them. */
	SYS(fadvise64, fd, 0, 0, POSIX_FADV_RANDOM);
	rc = cs_read_at(fd, head, sizeof(*head), 0);
	SYS(fadvise64, fd, 0, 0, POSIX_FADV_NORMAL);
	if (rc < 0)
		return rc;
	rc = cs_header_check(&head->header, CS_MAGIC_PACK, dataset->uuid);
	if (rc < 0)
		return rc;
	if (head->number != number || head->alignment < CS_OFFSET_UNIT ||
	    !powerof2(head->alignment))
		return -EBADMSG;
	return 0;
}

int cs_pack_open_at(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number,
		    const char *path)
{
	int fd = cs_open(path, O_RDONLY | O_NOATIME);
	struct cs_disk_pack head;
	struct stat st;
	int rc;

	/* Only the file's owner may use O_NOATIME. */
	if (fd == -EPERM)
		fd = cs_open(path, O_RDONLY);
	if (fd < 0)
		return fd;
	rc = read_header(&head, fd, dataset, number);
	if (rc == 0)
		rc = sys_fstat(fd, &st);
	if (rc != 0) {
		SYS(close, fd);
		return rc;
	}
	*out = (struct cs_pack){
		.fd = fd,
		.alignment = head.alignment,
		.size = st.st_size,
		.changed_at = cs_nanoseconds(st.st_ctim),
	};
	return 0;
}

int cs_pack_open(struct cs_pack *out, const struct cs_dataset *dataset, uint32_t number)
{
	char path[CS_PATH_MAX];
	int error = -ENOENT;

	for (unsigned attempt = 0; attempt < dataset->cache->drive_count; attempt++) {
		const unsigned drive = cs_drive_at(dataset, number, attempt);
		int rc;

		cs_pack_path(path, dataset, drive, number);
		rc = cs_pack_open_at(out, dataset, number, path);
		if (rc == 0)
			return 0;
		/* A drive that fails does not end the search, but the pack may be on that drive. */
		if (rc != -ENOENT)
			error = rc;
	}
	return error;
}
