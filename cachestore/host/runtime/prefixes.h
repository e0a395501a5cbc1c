/*
 * The prefixes of a cache's mapped datasets, as a launcher hands them on to a job. Such a path
 * exists only in the cache. Without this list, a job could not tell a dataset that the cache has
 * lost from one that is empty.
 *
 * The text is a hash of the cache's drives, as LARDER_CACHE has them, and then each prefix after a
 * colon. A colon, a percent sign and any byte that is not printable ASCII are written as %XX.
 */
#ifndef CACHESTORE_HOST_RUNTIME_PREFIXES_H
#define CACHESTORE_HOST_RUNTIME_PREFIXES_H

#include "cachestore/host/read/cache.h"

#define CS_PREFIXES_VARIABLE "LARDER_MAPPED"

/*
 * Returns the part of `text` that lists the prefixes. It is "" if either argument is NULL, or if
 * the text was made for a cache with other drives.
 */
const char *cs_prefixes_of(const char *text, const char *drives);
/*
 * Decodes the next prefix in `*rest`, and moves past it. It skips any that is malformed, and
 * returns false at the end.
 */
bool cs_prefixes_next(const char **rest, char prefix[PATH_MAX]);

#define CS_PREFIXES_HEAD_LENGTH 16

/* Writes the start of the text, which is the hash of the drives, with a NUL. */
void cs_prefixes_head(char head[CS_PREFIXES_HEAD_LENGTH + 1], const char *drives);

#endif
