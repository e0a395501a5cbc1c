/*
 * Divides the source's bandwidth among the jobs, by setting a plan's `bandwidths`, which must start
 * as zeros. Its `caches` must have been chosen. No job gets more than it can use.
 */
#ifndef TOOLS_PLAN_BANDWIDTH_H
#define TOOLS_PLAN_BANDWIDTH_H

#include "tools/plan/plan.h"

/* Divides it for the most throughput in all. At most one dataset may be cached in part. */
void bandwidth_maximize_throughput(struct plan *plan);
/* Divides it so that all the jobs that miss run at the same fraction of their demand. */
void bandwidth_divide_fairly(struct plan *plan);

#endif
