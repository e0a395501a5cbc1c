/*
 * Stores where the next scrub is to start. Every value is a valid place, so the cursor has no
 * checksum and is never synced, and these functions have no errors.
 *
 * The caller holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_SCRUB_CURSOR_H
#define CACHESTORE_WRITE_SCRUB_CURSOR_H

#include "cachestore/host/base/space_format.h"
#include "cachestore/host/read/dataset.h"

/* If none is stored, this gives a cursor that is at the start. Its path always has a NUL. */
void cs_scrub_cursor_read(struct cs_disk_scrub_cursor *out, const struct cs_dataset *dataset);
/* Stores a cursor that came from cs_scrub_cursor_read(), unless it has not moved. */
void cs_scrub_cursor_write(const struct cs_disk_scrub_cursor *cursor,
			   const struct cs_dataset *dataset);

#endif
