/* Makes room for a dataset, at the cost of others that are idle. */
#ifndef TOOLS_INGEST_BUDGET_H
#define TOOLS_INGEST_BUDGET_H

#include "cachestore/space/quota.h"

/* Evicts until the dataset could grow by `wanted`, or no more may go. Returns the bytes freed. */
uint64_t budget_evict_others(const struct cs_quota *room, uint64_t wanted, bool tells);

/* The flag that sets a limit, or NULL for none. */
const char *budget_limit_name(enum cs_limit limit);

#endif
