/* The stage that returns the space of what is of no use, and counts what is left to fetch. */
#ifndef TOOLS_FILL_RECLAIM_H
#define TOOLS_FILL_RECLAIM_H

#include "cachestore/space/space.h"
#include "tools/fill/fill.h"

/*
 * Opens the published dataset's space under the request's limits, and reclaims it. With `verifies`,
 * it first checks every cached file against its checksum, and drops those that are damaged.
 *
 * Reports its own errors, and has the space report its events from then on. Close the space even if
 * this fails.
 */
bool reclaim_space(const struct fill_request *request, const struct cs_dataset *dataset,
		   const struct cs_index *index, int write_lock, bool verifies,
		   struct cs_space *out);

#endif
