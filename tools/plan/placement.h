/* Chooses a plan's `caches`, of which at most one is a part of its dataset. Fails with -ENOMEM. */
#ifndef TOOLS_PLAN_PLACEMENT_H
#define TOOLS_PLAN_PLACEMENT_H

#include "tools/plan/plan.h"

/* With up to so many datasets, a search is never cut short. */
#define PLACEMENT_EXACT_MAX 20

/* So that the jobs need the least bandwidth to run at full speed. */
int placement_minimize_bandwidth(struct plan *plan);
/* So that they run the fastest in all, with the bandwidth that there is. Sets `shortfall`. */
int placement_maximize_throughput(struct plan *plan);

#endif
