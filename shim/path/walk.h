/*
 * Resolves a path as the kernel would if every dataset were really at its prefix: through the index
 * below a prefix, and with readlink elsewhere.
 */
#ifndef SHIM_PATH_WALK_H
#define SHIM_PATH_WALK_H

#include "shim/path/lookup.h"

/* The caller releases *out, whatever the result. Errors are the kernel's, or SHIM_PASS. */
int walk_path(struct lookup **out, int dirfd, const char *path, unsigned flags);

#endif
