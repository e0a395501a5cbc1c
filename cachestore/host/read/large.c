/* Names, opens and identifies large files. cachestore/write/draft.c writes them. */
#include "cachestore/host/read/large.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/large_format.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/drives.h"

/* This holds the seed and the record of any regular file, which has no link target in it. */
#define ATTRIBUTE_MAX 768

char *cs_large_name(char name[CS_LARGE_NAME_MAX], const struct cs_dataset *dataset, uint64_t id)
{
	snprintf(name, CS_LARGE_NAME_MAX, "%" PRIx64 "-%016" PRIx64, id, dataset->seed);
	return name;
}

char *cs_large_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, const char *dir,
		    uint64_t id)
{
	char name[CS_LARGE_NAME_MAX];
	unsigned drive;

	cs_large_name(name, dataset, id);
	drive = cs_drive_find(dataset, id, dir, name);
	return cs_drive_path(path, dataset, drive, dir, name);
}

static int open_in(const struct cs_dataset *dataset, const char *dir, const struct cs_entry *entry,
		   int flags)
{
	char path[CS_PATH_MAX];
	/* cs_open() would add O_CLOEXEC, but this descriptor may become the program's own. */
	const int fd = sys_open(cs_large_path(path, dataset, dir, entry->id), O_RDONLY | flags);
	struct stat st;

	if (fd < 0)
		return fd;
	if (sys_fstat(fd, &st) != 0 || (uint64_t)st.st_size != entry->size) {
		SYS(close, fd);
		return -EBADMSG;
	}
	return fd;
}

int cs_large_open(const struct cs_dataset *dataset, const struct cs_entry *entry, int flags)
{
	return open_in(dataset, CS_DIR_LARGE, entry, flags);
}

int cs_large_open_partial(const struct cs_dataset *dataset, const struct cs_entry *entry)
{
	return open_in(dataset, CS_DIR_PARTIAL, entry, O_CLOEXEC);
}

int cs_large_identify(int fd, uint64_t *dataset_seed, struct cs_entry *entry)
{
	char value[ATTRIBUTE_MAX] = "";
	long length = SYS(fgetxattr, fd, CS_LARGE_ATTRIBUTE, value, sizeof(value));
	const size_t seed_size = sizeof(*dataset_seed);

	if (length == -ENODATA)
		length = SYS(fgetxattr, fd, CS_LARGE_ATTRIBUTE_V1, value, sizeof(value));
	if (length < 0)
		return (int)length;
	if ((size_t)length < seed_size)
		return -EBADMSG;
	memcpy(dataset_seed, value, seed_size);
	if (cs_entry_decode(entry, value + seed_size, length - seed_size) < 0)
		return -EBADMSG;
	/* The strings point into `value`, which does not outlive this call. */
	entry->target = NULL;
	entry->tag = NULL;
	entry->tag_length = 0;
	return 0;
}
