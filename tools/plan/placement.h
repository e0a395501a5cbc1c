/*
 * Divides the cache among the datasets, by setting a plan's `caches`, which must start as zeros. At
 * most one dataset is cached in part. Both functions return 0 or -ENOMEM.
 */
#ifndef TOOLS_PLAN_PLACEMENT_H
#define TOOLS_PLAN_PLACEMENT_H

#include "tools/plan/plan.h"

/* With up to this many datasets, the search is never cut short. */
#define PLACEMENT_EXACT_MAX 20

/* Divides it so that the jobs need the least bandwidth to run at full speed. */
int placement_minimize_bandwidth(struct plan *plan);
/* Divides it for the most throughput with the plan's bandwidth. It also sets `shortfall`. */
int placement_maximize_throughput(struct plan *plan);

#endif
