/*
 * Retired indexes. When a fill replaces an index, the old one is kept for as long as a job has it
 * pinned; see cachestore/host/read/pin.h.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_RETIRED_H
#define CACHESTORE_WRITE_RETIRED_H

#include "cachestore/host/read/index.h"

/* Returns whether a job has pinned any of the dataset's indexes, published or retired. */
bool cs_pin_any(const struct cs_dataset *dataset);

/* The caller of the functions below holds the dataset's write lock. */

/*
 * Gives the published index a second name among the retired ones. Call this before the index is
 * replaced, so that a pinned index is never without a name.
 */
int cs_retired_add(const struct cs_dataset *dataset, const struct cs_index *published);

/*
 * Removes the retired indexes that no job has pinned, and the bases that no index needs. It opens
 * each pinned one, unless it is damaged, and passes it to `keep`. That copies the structure, and
 * must close the index in the end.
 */
int cs_retired_sweep(const struct cs_dataset *dataset,
		     int (*keep)(struct cs_index *index, void *arg), void *arg);

#endif
