/* What the tree walkers share. glibc's make their own system calls, so ours take their place. */
#ifndef SHIM_LIBC_TREE_H
#define SHIM_LIBC_TREE_H

#include <stdbool.h>

/* Whether a walk from `root` might meet a dataset. Other walks are left to glibc. */
bool tree_may_meet_dataset(const char *root, bool follows_links);

#endif
