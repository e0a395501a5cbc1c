/*
 * Leaves a database that others may be writing to the source.
 *
 * LMDB and SQLite's write-ahead log meet their writers in a lock file, which is always current, and
 * read the data file beside it through one mapping or descriptor for as long as they run. A cached
 * copy of that would fall out of step with the lock file. Both take a range lock on the lock file
 * first. From then on, this process reads the live and large files in that directory at the source.
 */
#ifndef SHIM_FILE_DATABASE_H
#define SHIM_FILE_DATABASE_H

#include "shim/file/file.h"

/* Call before a range lock on a file in place that the kernel serves. */
void database_note_lock(int fd);
/* Whether that version is one of the files to be left to the source. */
bool database_includes(const struct version *version);

#endif
