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

#endif
