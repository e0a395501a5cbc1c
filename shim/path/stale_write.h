/*
 * Keeps a job from destroying another writer's update. A file that is served without a check may
 * have changed at the source, and a job that then rewrites or removes it, as `sed -i` and `gzip`
 * do, acts on bytes that are out of date.
 */
#ifndef SHIM_PATH_STALE_WRITE_H
#define SHIM_PATH_STALE_WRITE_H

#include "shim/path/route.h"

/* Notes that this process has opened a file of a dataset in place. */
void stale_write_note_read(const struct lookup *lookup);

/*
 * For a write in place to what was `found` at the source, before it is marked: -ESTALE, with a
 * warning, if it could destroy an update. Once the name is marked, the job reads the source, and
 * may try again.
 */
int stale_write_check(const struct route *route, const struct stat *found);

#endif
