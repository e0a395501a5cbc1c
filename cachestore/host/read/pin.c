/* Locks and opens a pinned index, and formats and parses the variable that names a job's pins. */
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

/* A fill may replace the published index while it is being pinned, but hardly so many times. */
#define PUBLISHED_ATTEMPTS 8

char *cs_pin_published_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset)
{
	return cs_path(path, "%s/" CS_FILE_INDEX, dataset->dir);
}

char *cs_pin_retired_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset,
			  uint64_t snapshot_id)
{
	return cs_path(path, "%s/" CS_DIR_RETIRED "/%016" PRIx64, dataset->dir, snapshot_id);
}

bool cs_pin_is_at(int fd, const char *path)
{
	struct stat opened, named;

	if (sys_fstat(fd, &opened) != 0 || sys_stat(AT_FDCWD, path, &named, 0) != 0)
		return false;
	return opened.st_ino == named.st_ino;
}

/* Maps an index that the caller has locked. Unless `snapshot_id` is 0, it must be that index. */
static int map_locked(struct cs_index *index, const struct cs_dataset *dataset, int fd,
		      uint64_t snapshot_id)
{
	const int rc = cs_index_map(index, dataset, fd);

	if (rc < 0)
		return rc;
	if (snapshot_id != 0 && index->snapshot_id != snapshot_id) {
		cs_index_close(index);
		return -ESTALE;
	}
	return 0;
}

/* As cs_pin_open(), for the index at `path`. */
static int pin_path(struct cs_index *index, const struct cs_dataset *dataset, const char *path,
		    uint64_t snapshot_id)
{
	const int fd = cs_open_locked(path, O_RDONLY, LOCK_SH);
	int rc;

	if (fd < 0)
		return fd == -ENOENT ? -ESTALE : fd;
	/*
	 * A retired index is unlinked under an exclusive lock, so one that still has its name will
	 * stay. Its count of links would not show that, since it may also be the base of a delta.
	 */
	rc = cs_pin_is_at(fd, path) ? map_locked(index, dataset, fd, snapshot_id) : -ESTALE;
	if (rc < 0) {
		SYS(close, fd);
		return rc;
	}
	return fd;
}

int cs_pin_open(struct cs_index *index, const struct cs_dataset *dataset, uint64_t snapshot_id)
{
	char path[CS_PATH_MAX];
	int fd = -ESTALE;

	index->map_length = 0;
	cs_pin_published_path(path, dataset);
	if (snapshot_id == 0) {
		for (int attempt = 0; fd == -ESTALE && attempt < PUBLISHED_ATTEMPTS; attempt++)
			fd = pin_path(index, dataset, path, 0);
		return fd;
	}

	/*
	 * A fill gives an index its retired name before it takes the published name away. So trying
	 * the published name first cannot miss an index that is being retired.
	 */
	fd = pin_path(index, dataset, path, snapshot_id);
	if (fd != -ESTALE && fd != -EBADMSG)
		return fd;
	cs_pin_retired_path(path, dataset, snapshot_id);
	return pin_path(index, dataset, path, snapshot_id);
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

	/* The word to look for starts with the hash of the name, and a colon. */
	cs_pin_format(head, name, 0);
	strchr(head, ':')[1] = '\0';
	word = strstr(words, head);
	if (!word)
		return 0;
	return strtoull(word + strlen(head), NULL, 16);
}
