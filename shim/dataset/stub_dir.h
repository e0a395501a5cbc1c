/*
 * Stand-ins: real, empty, read-only directories that take the place of ones that exist only in the
 * shim, where the kernel must have something: as a working directory, or behind a descriptor that
 * is handed on. A stand-in's own path spells the path that it stands for, so it survives exec.
 */
#ifndef SHIM_DATASET_STUB_DIR_H
#define SHIM_DATASET_STUB_DIR_H

#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/cache.h"
#include "shim/base/shim.h"

/* Makes the stand-in for a canonical path if need be. `out` has SLAB_TEXT_SIZE bytes. */
int stub_dir_make(char *out, const char *path);
/* The same, and opens a proxy on it. */
int stub_dir_open(const char *path, int flags);

/* Whether the kernel's canonical path for something is a stand-in's. */
bool stub_dir_is_named(const char *path);
/* The same for any path, going by the names in it. */
bool stub_dir_may_be_named(const char *path);
/* If `path` is a stand-in's, replaces it with the path that it stands for. */
bool stub_dir_decode(char *path);
/* False for nearly every directory that is not a stand-in. */
bool stub_dir_has_mode(mode_t mode);

/* The user's directory for run-time files: in the cache, or in /tmp if that cannot be written. */
int stub_dir_run_dir(char out[CS_PATH_MAX]);

#endif
