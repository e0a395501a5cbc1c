/* Resolves, checks and tidies paths. The two that can fail return 0 or a negative errno. */
#ifndef TOOLS_UTIL_PATH_H
#define TOOLS_UTIL_PATH_H

#include <limits.h>

/* Makes a path absolute and resolves its links. As with `realpath -m`, it need not exist. */
int path_canonical(char out[PATH_MAX], const char *path);

/*
 * Works out where a link to `target` in the directory `dir` leads, from the text alone and without
 * looking at the disk. `dir` must be absolute and canonical. An absolute target is only tidied.
 */
int path_follow_text(char out[PATH_MAX], const char *dir, const char *target);

/*
 * Returns NULL if a dataset can have this relative path. Otherwise it returns the reason, as a
 * phrase such as "its path has an empty name in it".
 */
const char *path_problem(const char *path);

/* Removes empty and "." components in place, and with them any leading or final slash. */
void path_tidy(char *path);

#endif
