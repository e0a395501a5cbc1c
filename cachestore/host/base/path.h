/* Builds and compares paths in the cache. Nothing here makes a system call. */
#ifndef CACHESTORE_HOST_BASE_PATH_H
#define CACHESTORE_HOST_BASE_PATH_H

#include <stdbool.h>

/* The sizes of buffers, each with space for the NUL. */
#define CS_CACHE_PATH_MAX 1024 /* for the absolute path of a cache */
#define CS_PATH_MAX 1408       /* for the path of anything in a cache */
#define CS_NAME_MAX 224	       /* for the name of a dataset's directory */

/*
 * Formats a path in the cache, and returns `out`. The limits above make every such path fit. If a
 * path does not fit, the result is "".
 */
char *cs_path(char out[CS_PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether `path` is `dir` or lies below it. Both are absolute and canonical. */
bool cs_path_within(const char *path, const char *dir);

#endif
