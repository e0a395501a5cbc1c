/*
 * The passthrough cache, which keeps calls on unrelated paths cheap.
 *
 * Any path may lead into a dataset through a symbolic link, and finding out takes a system call for
 * each component. So the shim remembers, for up to a second, the directories that turned out to
 * have nothing to do with a dataset. A call on a name in one of those goes straight to the kernel.
 *
 * That is only a guess, but a wrong one costs only speed. If the path leads into a dataset in
 * place, the source serves it. If it leads to a mapped prefix, the kernel fails with ENOENT, and
 * route.c then walks the path after all. A write is never passed through on a guess.
 *
 * Threads: all calls may overlap, and none takes a lock.
 */
#ifndef SHIM_PATH_PASSTHROUGH_H
#define SHIM_PATH_PASSTHROUGH_H

#include "shim/base/shim.h"

/*
 * Whether the path is probably unrelated to any dataset, so that the kernel may be tried first.
 * This allocates nothing and makes no system call.
 */
bool passthrough_is_likely(int dirfd, const char *path, bool follow);

/* Remembers that a walk of `path` had nothing to do with any dataset. */
void passthrough_learn(int dirfd, const char *path, bool follow);

/* Empties the cache. Call this when the working directory changes, or a link or directory may. */
void passthrough_forget(void);

/*
 * Ends the guess that a name is unrelated if its `dirfd` is not in the table. Call this before the
 * program may get a tagged descriptor on a mapped dataset's source.
 */
void passthrough_distrust_descriptors(void);

/*
 * After the kernel has failed with ENOENT on a guess, says whether that is sure to be right. This
 * takes two system calls, which is cheaper than a walk.
 */
bool passthrough_confirms_absence(int dirfd, const char *path);

#endif
