#include "cachestore/host/read/large.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/drives.h"

char *cs_large_name(char name[CS_LARGE_NAME_MAX], const struct cs_dataset *dataset, uint64_t id)
{
	snprintf(name, CS_LARGE_NAME_MAX, "%" PRIx64 "-%016" PRIx64, id, dataset->seed);
	return name;
}

char *cs_large_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset, const char *dir,
		    uint64_t id)
{
	char name[CS_LARGE_NAME_MAX];

	cs_large_name(name, dataset, id);
	return cs_drive_path(path, dataset, cs_drive_find(dataset, id, dir, name), dir, name);
}

int cs_large_open(const struct cs_dataset *dataset, const struct cs_entry *entry, int flags)
{
	char path[CS_PATH_MAX];
	int fd = sys_open(cs_large_path(path, dataset, CS_DIR_LARGE, entry->id), O_RDONLY | flags);
	struct stat st;

	if (fd < 0)
		return fd;
	if (sys_fstat(fd, &st) != 0 || (uint64_t)st.st_size != entry->size) {
		SYS(close, fd);
		return -EBADMSG;
	}
	return fd;
}

int cs_large_identify(int fd, uint64_t *dataset_seed, struct cs_entry *entry)
{
	char value[768] = "", *record = value + sizeof(*dataset_seed);
	const long length = SYS(fgetxattr, fd, CS_LARGE_ATTRIBUTE, value, sizeof(value));

	if (length < (long)sizeof(*dataset_seed))
		return length < 0 ? (int)length : -EBADMSG;
	memcpy(dataset_seed, value, sizeof(*dataset_seed));
	if (cs_entry_decode(entry, record, value + length - record) < 0)
		return -EBADMSG;
	entry->target = entry->tag = NULL;
	entry->tag_length = 0;
	return 0;
}
