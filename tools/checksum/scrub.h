/*
 * The scrub reads a bounded part of a dataset's cached files from the drive, and checks it. Each
 * one goes on where the last has stopped. It finds the damage that no reader would: in what the
 * kernel reads for a mapping, and in what is not read at all.
 *
 * The caller holds the dataset's write lock. A scrub changes nothing but its cursor.
 */
#ifndef TOOLS_CHECKSUM_SCRUB_H
#define TOOLS_CHECKSUM_SCRUB_H

#include "cachestore/host/read/index.h"
#include "cachestore/util/id_set.h"

/*
 * Adds each file that seems to be damaged to `suspects`, for the caller to check in full. Returns
 * false if all is well, and true if it has found any, or has met an error.
 */
bool scrub_run(struct cs_id_set *suspects, const struct cs_dataset *dataset,
	       const struct cs_index *index, bool may_use_uring);

#endif
