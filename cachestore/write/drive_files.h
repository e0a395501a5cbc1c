/*
 * Places, lists and removes a dataset's files across the drives of its cache. Private to
 * cachestore/.
 */
#ifndef CACHESTORE_WRITE_DRIVE_FILES_H
#define CACHESTORE_WRITE_DRIVE_FILES_H

#include "cachestore/host/read/drives.h"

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
