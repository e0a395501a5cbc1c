/* Builds and compares paths in the cache. Nothing here makes a system call. */
#ifndef CACHESTORE_HOST_BASE_PATH_H
#define CACHESTORE_HOST_BASE_PATH_H

#include <stdbool.h>

#define CS_CACHE_PATH_MAX 1024 /* bytes in the cache's absolute path, with the NUL */
#define CS_PATH_MAX 1408       /* in the path of anything in it */
#define CS_NAME_MAX 224	       /* in the name of a dataset's directory */

/* Formats a path in the cache. The limit on the cache's own path makes it fit. */
char *cs_path(char out[CS_PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether `path` is `dir` or lies below it. Both are absolute and canonical. */
bool cs_path_within(const char *path, const char *dir);

#endif
