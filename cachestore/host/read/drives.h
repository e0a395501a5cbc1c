/*
 * A dataset's directories on the drives of its cache. Private to cachestore/.
 *
 * A pack or a large file may lie on any drive, so drives can come and go. `turn` is its number,
 * which says where it most likely is.
 */
#ifndef CACHESTORE_HOST_READ_DRIVES_H
#define CACHESTORE_HOST_READ_DRIVES_H

#include "cachestore/host/read/dataset.h"

/* The path of `name` in one of the dataset's subdirectories. Either may be empty. */
char *cs_drive_path(char out[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		    const char *dir, const char *name);

/* The drive to look at in a given attempt, from 0. */
static inline unsigned cs_drive_at(const struct cs_dataset *dataset, uint64_t turn,
				   unsigned attempt)
{
	return (turn + attempt) % dataset->cache->drive_count;
}

/* The drive that has such a file, or any if none has. */
unsigned cs_drive_find(const struct cs_dataset *dataset, uint64_t turn, const char *dir,
		       const char *name);
/* The drive for a new file of about that size: they take turns, while they have room. */
unsigned cs_drive_choose(const struct cs_dataset *dataset, uint64_t turn, uint64_t bytes);

/* Calls `visit` for each file in that subdirectory on each drive, until it returns other than 0. */
int cs_drive_each(const struct cs_dataset *dataset, const char *dir,
		  int (*visit)(const char *path, const char *name, void *arg), void *arg);

/* As cs_remove(). A drive that has turned read-only keeps the file, and holds nothing up. */
int cs_drive_remove(const char *path);

/* Makes the dataset's directories, and removes its drafts. Only the home must allow that. */
int cs_drives_prepare(const struct cs_dataset *dataset);

#endif
