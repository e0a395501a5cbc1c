/*
 * Makes and checks a cache's directories, and reads and changes the cache's own file, which has its
 * size limit and its count of announcements.
 */
#ifndef CACHESTORE_WRITE_CACHE_ADMIN_H
#define CACHESTORE_WRITE_CACHE_ADMIN_H

#include "cachestore/host/read/cache.h"

/* Whether the home is a drive that was neither named nor found. The rest are not to be written. */
bool cs_cache_lacks_home(const struct cs_cache *cache);

/* Makes the cache if need be, checks that it can be written, and mends its own file. */
int cs_cache_prepare(const char *cache);

/* Checks the cache's own file. */
int cs_cache_check(const char *cache);

/* Makes a further drive's directory if need be, and checks that it can be written. */
int cs_cache_prepare_drive(const char *dir);

/* The most that the whole cache may take, or CS_UNLIMITED. */
int64_t cs_cache_limit(const char *cache);

int cs_cache_set_limit(const char *cache, int64_t bytes);

/* Tells running readers to look at the cache again. */
int cs_cache_announce(const char *cache);

#endif
