/*
 * The roster: a cache's record of its drives. Each drive has a copy, so any of them leads to the
 * rest. A cache of one drive has none.
 *
 * A drive is known by the id in its copy. Its path is only a hint, since a container may have it
 * elsewhere, and another directory may have taken its place. A drive that cannot be found is
 *   - lost, if the caller has named its path: a fill makes it anew, and fetches its files again;
 *   - away, if the caller has not: its files are left as they are, for when it is back.
 *
 * Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_DRIVE_LIST_H
#define CACHESTORE_HOST_READ_DRIVE_LIST_H

#include "cachestore/host/read/cache.h"

/*
 * Adds the recorded drives that can be found, puts all in the recorded order, and notes whether any
 * is away. Without a roster, it costs a cache of one drive one system call.
 */
void cs_drive_list_apply(struct cs_cache *cache);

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
