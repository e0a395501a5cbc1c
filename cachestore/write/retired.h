/* Keeps a replaced index for as long as a job has it pinned; see cachestore/host/read/pin.h. */
#ifndef CACHESTORE_WRITE_RETIRED_H
#define CACHESTORE_WRITE_RETIRED_H

#include "cachestore/host/read/index.h"

/* Whether a job has any of the dataset's indexes pinned. */
bool cs_pin_any(const struct cs_dataset *dataset);

/* The rest are for the holder of the dataset's write lock. */

/* Call before the published index is replaced. */
int cs_pin_retire(const struct cs_dataset *dataset, const struct cs_index *published);

/* Removes the retired indexes that nobody has pinned, and hands over each of the others. */
int cs_pin_sweep(const struct cs_dataset *dataset, int (*keep)(struct cs_index *index, void *arg),
		 void *arg);

#endif
