#ifndef TOOLS_UTIL_PATH_H
#define TOOLS_UTIL_PATH_H

#include <limits.h>

/* Makes a path absolute and resolves its links, as `realpath -m` does: it need not exist. */
int path_canonical(char out[PATH_MAX], const char *path);

/*
 * Where a relative link in `dir` leads, by its text alone; an absolute one is just tidied.
 * `dir` is absolute and canonical.
 */
int path_follow_text(char out[PATH_MAX], const char *dir, const char *target);

/* Why a relative path cannot be in a dataset, as a phrase like "it has a '..' in it"; or NULL. */
const char *path_fault(const char *path);
/* Drops empty and "." components, and with them a leading and a final slash. */
void path_tidy(char *path);

#endif
