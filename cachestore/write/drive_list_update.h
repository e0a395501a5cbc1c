/*
 * Writes and checks the drive list, which is a cache's record of its drives.
 * cachestore/host/read/drive_list.h explains the list, and what it means for a drive to be lost or
 * away.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_DRIVE_LIST_UPDATE_H
#define CACHESTORE_WRITE_DRIVE_LIST_UPDATE_H

#include "cachestore/host/read/cache.h"

/*
 * Calls `visit` with the recorded path of each drive that is away.
 * -EBADMSG: no drive has a valid copy of the list.
 */
int cs_drive_list_each_away(const struct cs_cache *cache, void (*visit)(const char *dir, void *arg),
			    void *arg);

/*
 * Records the cache's drives at their present paths. Call it after a fill has prepared the drives.
 * A drive that is away stays in the list.
 */
int cs_drive_list_update(const struct cs_cache *cache);

/*
 * Records only the drives that are present, and forgets the others. The caller has made the first
 * drive the home, with cs_cache_prepare().
 */
int cs_drive_list_forget_absent(const struct cs_cache *cache);

/*
 * Checks the copy of the list on the drive in `dir`, and sets `path` to that copy's path. The only
 * errors are -EBADMSG and -EPROTO, so a copy that is missing or cannot be opened passes.
 */
int cs_drive_list_check(char path[CS_PATH_MAX], const char *dir);

#endif
