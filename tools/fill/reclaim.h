/* The stage that returns the space of what is of no use, and counts what is left to fetch. */
#ifndef TOOLS_FILL_RECLAIM_H
#define TOOLS_FILL_RECLAIM_H

#include "tools/fill/repair.h"

/*
 * Opens the published dataset's space under the request's limits, and reclaims it. It first checks
 * the cached files in `scope` against their checksums, and drops those that are damaged.
 *
 * Reports its own errors, and has the space report its events from then on. Close the space even if
 * this fails.
 */
bool reclaim_space(const struct fill_request *request, const struct cs_dataset *dataset,
		   const struct cs_index *index, int write_lock, enum repair_scope scope,
		   struct cs_space *out);

#endif
