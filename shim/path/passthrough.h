/*
 * Keeps unrelated paths cheap. Any path may lead into a dataset through a link, and finding out
 * takes system calls, so the directories that turned out not to are remembered for up to a second.
 *
 * A stale verdict costs only speed: in place the source answers, and at a mapped prefix the
 * kernel's ENOENT brings a second look. Writes are never screened.
 */
#ifndef SHIM_PATH_PASSTHROUGH_H
#define SHIM_PATH_PASSTHROUGH_H

#include "shim/base/shim.h"

/* Whether the kernel may be asked first. Takes no lock, allocates nothing, makes no system call. */
bool passthrough_is_likely(int dirfd, const char *path, bool follow);
/* Remembers that `path` had nothing to do with any dataset. */
void passthrough_learn(int dirfd, const char *path, bool follow);
/* Call when the working directory changes, or a link or directory may have. */
void passthrough_forget(void);
/* Call before a directory's descriptor may be a proxy on a source. */
void passthrough_distrust_descriptors(void);

/* Whether the kernel's ENOENT for a path that passed is sure to be right. Cheaper than a walk. */
bool passthrough_confirms_absence(int dirfd, const char *path);

#endif
