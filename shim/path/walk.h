/* The path walk, which finds what a path names. walk.c explains how it works. */
#ifndef SHIM_PATH_WALK_H
#define SHIM_PATH_WALK_H

#include "shim/path/lookup.h"

/*
 * Resolves `path` from `dirfd` as the kernel would if every dataset were really at its prefix.
 * `flags` are from enum walk_flag. Call catalog_poll() first.
 *
 * Returns 0 with the result in *out, the negative errno that the kernel would give, or SHIM_PASS if
 * the kernel is to resolve the caller's own path. The caller releases *out whatever the result. It
 * is NULL only after -ENOMEM.
 */
int walk_path(struct lookup **out, int dirfd, const char *path, unsigned flags);

#endif
