/*
 * The mirror: a copy of a dataset's definition and index on the cache's second drive.
 *
 * If the home is lost, readers use the mirror. Every file is then a miss, but its name still
 * exists.
 */
#ifndef CACHESTORE_WRITE_MIRROR_H
#define CACHESTORE_WRITE_MIRROR_H

#include "cachestore/host/read/index.h"

/*
 * Brings the mirror up to date, unless the cache has only one drive. Returns 0 or a negative errno,
 * and in either case sets *drive to cs_mirror_drive(). The caller holds the dataset's write lock.
 * -EBADMSG: `index` is damaged, and the mirror has been left as it was.
 */
int cs_mirror_update(const struct cs_dataset *dataset, const struct cs_index *index,
		     unsigned *drive);

/* Removes the mirror, on whichever drive it is. The caller holds the dataset's write lock. */
void cs_mirror_remove(const struct cs_dataset *dataset);

/*
 * Returns the drive that should have the mirror, because it would become the home: the first after
 * the home that can be written. If there is none the result is 1, which may not be a drive at all.
 */
unsigned cs_mirror_drive(const struct cs_dataset *dataset);

/* Makes `mirror` the dataset as it is on that drive, so that its index can be opened there. */
void cs_mirror_describe(struct cs_dataset *mirror, const struct cs_dataset *dataset,
			unsigned drive);

#endif
