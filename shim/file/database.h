/*
 * Makes a process read a database from the source, if others may be writing to it.
 *
 * LMDB, and SQLite with a write-ahead log, coordinate with their writers through a lock file, which
 * is always current. They read the data file beside it through one mapping or descriptor for as
 * long as they run. A cached copy of the data file would fall out of step with the lock file.
 *
 * Both take a range lock on the lock file first, and that is how the shim recognises them. From
 * then on, the process reads the live and large files in that directory from the source.
 *
 * Threads: these calls may overlap.
 */
#ifndef SHIM_FILE_DATABASE_H
#define SHIM_FILE_DATABASE_H

#include "shim/file/file.h"

/*
 * Call this before a range lock on `fd`, a file in place that the kernel serves. It records the
 * file's directory, and switches the files that are already open there to the source.
 */
void database_note_lock(int fd);

/* Whether a file may be part of such a database, and so must be opened at the source. */
bool database_includes(const struct listed_file *listed);

#endif
