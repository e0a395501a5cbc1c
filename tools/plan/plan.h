/*
 * Divides a cache and a source's bandwidth among jobs, by the model of SiloD (EuroSys 2023): with c
 * of its dataset's d bytes cached and a bandwidth b, a job runs at min(demand, b / (1 - c/d)).
 */
#ifndef TOOLS_PLAN_PLAN_H
#define TOOLS_PLAN_PLAN_H

#include <stdbool.h>

#include "tools/plan/workload.h"

enum plan_goal {
	PLAN_TOTAL, /* the most throughput */
	PLAN_FAIR,  /* the best ratio of throughput to demand for the job that has the worst */
	PLAN_EQUAL  /* as much cache for each dataset, and as much bandwidth for each job */
};

struct plan {
	/* The caller sets these, and zeroes the rest. The workload must outlive the plan. */
	const struct workload *workload;
	uint64_t capacity, bandwidth; /* the results never add up to more than these */

	uint64_t *caches;     /* the bytes to cache, for each dataset */
	uint64_t *bandwidths; /* the bytes a second to allow, for each job */
	/* If the search was cut short, this is the most that a better plan could add; else 0. */
	double shortfall;
};

/* Returns 0 or -ENOMEM. Call plan_release() even if it fails. */
int plan_make(struct plan *plan, enum plan_goal goal);
void plan_release(struct plan *plan);

/* Returns how fast the job runs under the plan, to the nearest byte a second. */
uint64_t plan_throughput(const struct plan *plan, size_t job);
/* Returns whether the plan caches all of the dataset. */
bool plan_caches_whole(const struct plan *plan, size_t dataset);

#endif
