/*
 * Records a cache's drives, and reports on that record. cachestore/host/read/drive_list.h says what
 * it means for a drive to be lost or away.
 */
#ifndef CACHESTORE_WRITE_DRIVE_LIST_UPDATE_H
#define CACHESTORE_WRITE_DRIVE_LIST_UPDATE_H

#include "cachestore/host/read/cache.h"

/* Calls `visit` with the recorded path of each drive that is away. -EBADMSG: no copy is sound. */
int cs_drive_list_each_away(const struct cs_cache *cache, void (*visit)(const char *dir, void *arg),
			    void *arg);

/* Records the drives as they are now, once a fill has prepared them. Those that are away stay. */
int cs_drive_list_update(const struct cs_cache *cache);

/* Records only the drives that are there. The first of them must have been made the home. */
int cs_drive_list_forget_absent(const struct cs_cache *cache);

/* Checks a drive's copy, if it has one, and gives its path. */
int cs_drive_list_check(char path[CS_PATH_MAX], const char *dir);

#endif
