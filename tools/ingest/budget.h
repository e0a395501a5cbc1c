/* Tells the user about the limits on space. cachestore/space/space.h has the policy. */
#ifndef TOOLS_INGEST_BUDGET_H
#define TOOLS_INGEST_BUDGET_H

#include "cachestore/space/evict.h"

/* Returns a callback that reports each eviction, or NULL unless `verbose`. */
cs_eviction_fn *budget_eviction_reporter(bool verbose);
/* Calls cs_evict_others() with that callback. */
uint64_t budget_evict_others(const struct cs_quota *quota, uint64_t wanted, bool verbose);

/* Returns the name of the flag that sets a limit, or NULL for CS_LIMIT_NONE. */
const char *budget_limit_name(enum cs_limit limit);

#endif
