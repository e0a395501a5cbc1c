/*
 * The prefixes of a cache's mapped datasets, as a launcher hands them on to a job. Only the cache
 * says that those paths exist, so without this list a lost dataset would look like an empty one.
 *
 * The text is a hash of the cache's drives, as LARDER_CACHE has them, and then each prefix after a
 * colon. A colon, a percent sign and any byte that is not printable ASCII are written as %XX.
 */
#ifndef CACHESTORE_HOST_RUNTIME_PREFIXES_H
#define CACHESTORE_HOST_RUNTIME_PREFIXES_H

#include "cachestore/host/read/cache.h"

#define CS_PREFIXES_VARIABLE "LARDER_MAPPED"

/* Where the prefixes start in a text, which may be NULL. "" if they are another cache's. */
const char *cs_prefixes_of(const char *text, const char *drives);
/* Takes the next prefix, and skips any that is malformed. False at the end. */
bool cs_prefixes_next(const char **rest, char prefix[PATH_MAX]);

#define CS_PREFIXES_HEAD_LENGTH 16

/* Writes the start of the text, which is the hash of the drives, with a NUL. */
void cs_prefixes_head(char head[CS_PREFIXES_HEAD_LENGTH + 1], const char *drives);

#endif
