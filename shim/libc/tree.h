/*
 * What the tree walkers in fts.c and ftw.c share. glibc's walkers read directories by internal
 * calls that no wrapper sees, so ours replace them for any walk that might meet a dataset.
 */
#ifndef SHIM_LIBC_TREE_H
#define SHIM_LIBC_TREE_H

#include <stdbool.h>

/* Whether a walk from `root` might meet a dataset. Other walks are left to glibc. */
bool tree_may_meet_dataset(const char *root, bool follows_links);

#endif
