/*
 * The steps of a walk that go to a descriptor's file: for the `dirfd` of an *at call, for the
 * working directory, and for a link in /proc/self/fd. `fd` may be AT_FDCWD.
 *
 * Each returns an enum lookup_step or a negative errno. If it cannot or need not find the
 * descriptor's path, it leaves the lookup where it was, and returns LOOKUP_STOP.
 */
#ifndef SHIM_PATH_WALK_FD_H
#define SHIM_PATH_WALK_FD_H

#include "shim/path/lookup.h"

/*
 * Moves the lookup to the descriptor's path. With `served_only`, it does so only if the kernel has
 * the wrong path for it: if it is a served file, a stub directory or a tagged descriptor.
 */
int walk_fd_jump(struct lookup *lookup, int fd, bool served_only);

/* Follows a link to the descriptor, to open its file again or to walk on from there. */
int walk_fd_follow(struct lookup *lookup, int fd);

#endif
