/*
 * A copy of a dataset's header and index on the cache's second drive. If the home is lost, readers
 * find that, and every file is a miss rather than a name that does not exist.
 */
#ifndef CACHESTORE_WRITE_MIRROR_H
#define CACHESTORE_WRITE_MIRROR_H

#include "cachestore/host/read/index.h"

/*
 * Brings it up to date, if there is a second drive; one that cannot be written does not count. Sets
 * `drive`, also on failure. The caller holds the dataset's lease.
 */
int cs_mirror_update(const struct cs_dataset *dataset, const struct cs_index *index,
		     unsigned *drive);

/* The drive that is to have the copy, since it would become the home. */
unsigned cs_mirror_drive(const struct cs_dataset *dataset);

#endif
