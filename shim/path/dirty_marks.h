/*
 * Marks what a write is about to change in a dataset in place, so that the index stops being used
 * for it; see cachestore/host/runtime/dirty_set.h.
 *
 * The two functions that take a route need its path to have been walked. They may set its
 * `dirty_lock`, and return 0 if the write may go ahead.
 */
#ifndef SHIM_PATH_DIRTY_MARKS_H
#define SHIM_PATH_DIRTY_MARKS_H

#include "shim/path/route.h"

/*
 * Marks a write whose path lies in a dataset in place.
 * -ESTALE: it could destroy an update (see stale_write.h), or it is through a descriptor that
 * cannot be switched to the source.
 * -EROFS: the source is not mounted.
 */
int dirty_marks_set_in_place(struct route *route);

/*
 * Marks a write whose path lies outside every dataset, if that is another way to something in one.
 * It fails only with -ESTALE.
 */
int dirty_marks_set_outside(struct route *route);

/*
 * Marks the file that `fd` writes to, under the name that it has now. This is for a file whose open
 * or rename the shim did not see. It may enter `fd` in the table as a FILE_WRITER.
 */
void dirty_marks_set_for_descriptor(int fd);

/* Returns a hash of the path that the kernel has for `fd`, or 0 if that cannot be found. */
uint64_t dirty_marks_hash_name(int fd);

#endif
