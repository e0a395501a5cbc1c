/*
 * A dataset's directories on the drives of its cache. Private to cachestore/.
 *
 * A pack or a large file may lie on any drive, so drives can come and go. It is most likely on the
 * drive that its `number` selects: a pack's number, or a large file's id, modulo the count of
 * drives.
 */
#ifndef CACHESTORE_HOST_READ_DRIVES_H
#define CACHESTORE_HOST_READ_DRIVES_H

#include "cachestore/host/read/dataset.h"

/* Writes the path of `name` in the dataset's subdirectory `dir`. Either of them may be empty. */
char *cs_drive_path(char out[CS_PATH_MAX], const struct cs_dataset *dataset, unsigned drive,
		    const char *dir, const char *name);

/* Returns the drive on which to look for a file in the given attempt, counting from 0. */
static inline unsigned cs_drive_at(const struct cs_dataset *dataset, uint64_t number,
				   unsigned attempt)
{
	return (number + attempt) % dataset->cache->drive_count;
}

/* Returns the drive that has `name` in the subdirectory `dir`, or some drive if none has it. */
unsigned cs_drive_find(const struct cs_dataset *dataset, uint64_t number, const char *dir,
		       const char *name);

#endif
