#include "cachestore/host/read/pin.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

#define ATTEMPTS 8

char *cs_pin_published_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_INDEX, dataset->dir);
}

char *cs_pin_retired_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset,
			  uint64_t snapshot_id)
{
	return cs_path(path, "%s/" CS_DIR_RETIRED "/%016" PRIx64, dataset->dir, snapshot_id);
}

static int open_at(struct cs_index *index, const struct cs_dataset *dataset, const char *path,
		   uint64_t snapshot_id)
{
	int rc, fd = cs_open_locked(path, O_RDONLY, LOCK_SH);
	struct stat st;

	if (fd < 0)
		return fd == -ENOENT ? -ESTALE : fd;
	/* A sweep unlinks under its own lock, so one that is linked now will stay. */
	if (sys_fstat(fd, &st) == 0 && st.st_nlink > 0)
		rc = cs_index_map(index, dataset, fd);
	else
		rc = -ESTALE;
	if (rc == 0 && snapshot_id && index->snapshot_id != snapshot_id) {
		cs_index_close(index);
		rc = -ESTALE;
	}
	if (rc < 0)
		SYS(close, fd);
	return rc < 0 ? rc : fd;
}

/* An index has its second name before it loses its first, so this order cannot miss it. */
int cs_pin_open(struct cs_index *index, const struct cs_dataset *dataset, uint64_t snapshot_id)
{
	char path[CS_PATH_MAX];
	int fd = -ESTALE;

	index->map_length = 0;
	for (int i = 0; fd == -ESTALE && i < (snapshot_id ? 1 : ATTEMPTS); i++)
		fd = open_at(index, dataset, cs_pin_published_path(path, dataset), snapshot_id);
	if (snapshot_id && (fd == -ESTALE || fd == -EBADMSG))
		fd = open_at(index, dataset, cs_pin_retired_path(path, dataset, snapshot_id),
			     snapshot_id);
	return fd;
}

void cs_pin_format(char *word, const char *name, uint64_t snapshot_id)
{
	sprintf(word, "%016" PRIx64 ":%016" PRIx64 ",", cs_hash(name, strlen(name), 0),
		snapshot_id);
}

uint64_t cs_pin_find(const char *words, const char *name)
{
	char head[CS_PIN_WORD_LENGTH + 1];
	const char *word;

	cs_pin_format(head, name, 0);
	strchr(head, ':')[1] = '\0';
	word = strstr(words, head);
	return word ? strtoull(word + strlen(head), NULL, 16) : 0;
}
