/*
 * Keeps a job from destroying another writer's update.
 *
 * A file that is served without a check may have changed at the source. A job that reads it and
 * then rewrites or removes it, as `sed -i` and `gzip` do, would act on bytes that are out of date.
 * Such a write is refused once, with ESTALE. docs/freshness.md lists the cases.
 *
 * Threads: these calls may overlap.
 */
#ifndef SHIM_PATH_STALE_WRITE_H
#define SHIM_PATH_STALE_WRITE_H

#include "shim/path/route.h"

/* Records that this process has opened a file of a dataset in place for reading. */
void stale_write_note_read(const struct lookup *lookup);

/*
 * Call this for a write in place, before it is marked. `found` is the file that the source has now.
 * If the write could destroy an update, this warns and returns -ESTALE, and otherwise 0.
 *
 * The caller marks the name in either case. The job then reads that file from the source, and a
 * second try succeeds.
 */
int stale_write_check(const struct route *route, const struct stat *found);

#endif
