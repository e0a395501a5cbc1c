/*
 * A stub directory is a real, empty, read-only directory that stands for one which exists only in
 * the shim. The kernel needs one as a working directory, or behind a descriptor that is
 * materialized. A stub's own path spells the path that it stands for, so that knowledge survives
 * exec.
 */
#ifndef SHIM_DATASET_STUB_DIR_H
#define SHIM_DATASET_STUB_DIR_H

#include "cachestore/host/base/sys.h"
#include "cachestore/host/read/cache.h"
#include "shim/base/shim.h"

/* Makes the stub for a canonical path if need be, and writes its path to a text buffer, `out`. */
int stub_dir_make(char *out, const char *path);
/* Makes the stub for a canonical path if need be, and returns a tagged descriptor on it. */
int stub_dir_open(const char *path, int flags);

/* Whether a canonical path, as the kernel gives it, is that of a stub. */
bool stub_dir_is_path(const char *path);
/* Whether a path in any form has a stub's last name in it. */
bool stub_dir_may_be_named(const char *path);
/* If `path` is that of a stub, replaces it with the path that the stub stands for. */
bool stub_dir_decode(char *path);
/* Whether a mode is that of a stub. Hardly any other directory has it. */
bool stub_dir_has_mode(mode_t mode);

/* Gives the user's directory for run-time files: in the cache, or in /tmp if that is read-only. */
int stub_dir_run_dir(char out[CS_PATH_MAX]);

#endif
