/* Where each user keeps the files that running jobs share. Nothing here calls malloc. */
#ifndef CACHESTORE_HOST_RUNTIME_RUN_DIR_H
#define CACHESTORE_HOST_RUNTIME_RUN_DIR_H

#include <sys/types.h>

#include "cachestore/host/read/cache.h"

/* The calling user's directory in the cache, made if need be. */
int cs_run_dir(char out[CS_PATH_MAX], const char *cache);
/* The same, or else the spare one, for a user who cannot write to the cache. */
int cs_run_writable_dir(char out[CS_PATH_MAX], const char *cache);
/* Where that is. Makes nothing, and fails unless it is the user's. */
int cs_run_fallback_dir(char out[CS_PATH_MAX]);

/* The path of one of the calling user's files for a dataset. */
char *cs_run_path(char out[CS_PATH_MAX], const char *cache, const char *name, const char *suffix);
/* The same, for any user. */
char *cs_run_path_of(char out[CS_PATH_MAX], const char *cache, uid_t user, const char *name,
		     const char *suffix);

#endif
