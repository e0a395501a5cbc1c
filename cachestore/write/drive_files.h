/*
 * Manages a dataset's files across the drives of its cache. Drive 0 is the home. Private to
 * cachestore/.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_DRIVE_FILES_H
#define CACHESTORE_WRITE_DRIVE_FILES_H

#include "cachestore/host/read/drives.h"

/*
 * Returns the drive on which to create a file of about `bytes`. `number` is the pack's number or
 * the large file's id, so successive files go to successive drives. A drive that is too full or
 * cannot be written is skipped. If all are too full, the result is the one with the most space.
 */
unsigned cs_drive_choose(const struct cs_dataset *dataset, uint64_t number, uint64_t bytes);

/*
 * Calls `visit` for each name in the dataset's subdirectory `dir`, on every drive where that can be
 * read. If `visit` returns anything but 0, this stops and returns the same.
 */
int cs_drive_each(const struct cs_dataset *dataset, const char *dir,
		  int (*visit)(const char *path, const char *name, void *arg), void *arg);

/*
 * Works like cs_remove(), except on a drive that has become read-only. There it leaves the file and
 * succeeds, so that one failed drive does not stop the work on the others.
 */
int cs_drive_remove(const char *path);

/*
 * Creates the dataset's directories on each drive, and removes the unfinished files of an earlier
 * writer. Only a failure on the home is an error. The caller holds the dataset's write lock.
 */
int cs_drives_prepare(const struct cs_dataset *dataset);

#endif
