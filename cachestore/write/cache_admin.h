/*
 * Operations on a cache as a whole. They create its directories, and read and change the `cache`
 * file, which holds the cache's size limit and the counter that announces changes to readers.
 *
 * `cache` as a string is the path of the cache's home, which is its first drive.
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_CACHE_ADMIN_H
#define CACHESTORE_WRITE_CACHE_ADMIN_H

#include "cachestore/host/read/cache.h"

/*
 * Returns whether the cache's home is a drive that was neither named nor found. If it is, the
 * caller must not write to the other drives.
 */
bool cs_cache_lacks_home(const struct cs_cache *cache);

/*
 * Creates the cache if it does not exist, checks that it can be written, and replaces its `cache`
 * file if that is damaged. -EEXIST: the directory has a file of that name which is not Larder's.
 */
int cs_cache_prepare(const char *cache);

/* Checks the `cache` file. -ENOENT: it is missing. -EBADMSG: it is damaged. */
int cs_cache_check(const char *cache);

/* Creates the directories of a drive other than the home, and checks that they can be written. */
int cs_cache_prepare_drive(const char *dir);

/* Returns the limit on the whole cache in bytes, or CS_UNLIMITED if none is set or can be read. */
int64_t cs_cache_limit(const char *cache);

/* Stores that limit durably. CS_UNLIMITED removes it. */
int cs_cache_set_limit(const char *cache, int64_t bytes);

/* Tells running readers that something has changed, so that they look at the cache again. */
int cs_cache_announce(const char *cache);

#endif
