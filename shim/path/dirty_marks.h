/*
 * Marks what a write is about to change in a dataset in place, so that the index no longer speaks
 * for it; see cachestore/host/runtime/dirty_set.h. Each call sets the route's hold.
 */
#ifndef SHIM_PATH_DIRTY_MARKS_H
#define SHIM_PATH_DIRTY_MARKS_H

#include "shim/path/route.h"

/* -ESTALE: see stale_write.h. -EROFS: the source is not mounted. */
int dirty_marks_set_in_place(struct route *route);
/* The same for a path outside every dataset, which may be another way to something in one. */
int dirty_marks_set_outside(struct route *route);

/* Marks the file that `fd` writes to, by the name that it has now, which the shim has not seen. */
void dirty_marks_set_for_descriptor(int fd);
/* Stands for the name that the kernel has for `fd`. */
uint64_t dirty_marks_hash_name(int fd);

#endif
