/*
 * Shares a cache and a source's bandwidth among jobs, by the model of SiloD (EuroSys 2023): with c
 * of its dataset's d bytes cached and a bandwidth b, a job runs at min(demand, b / (1 - c/d)).
 */
#ifndef TOOLS_PLAN_PLAN_H
#define TOOLS_PLAN_PLAN_H

#include <stdbool.h>

#include "tools/plan/workload.h"

enum plan_goal {
	PLAN_TOTAL, /* the most throughput */
	PLAN_FAIR,  /* the highest lowest ratio of throughput to demand */
	PLAN_EQUAL  /* as much cache for each dataset, and as much bandwidth for each job */
};

struct plan {
	const struct workload *workload;
	uint64_t capacity, bandwidth; /* the shares never add up to more */

	/* Zero these. */
	uint64_t *caches;     /* for each dataset */
	uint64_t *bandwidths; /* for each job */
	double shortfall; /* 0, unless the search was cut short: the most that a better one adds */
};

/* Fails only with -ENOMEM. Release it either way. */
int plan_make(struct plan *plan, enum plan_goal goal);
void plan_release(struct plan *plan);

/* To the nearest byte a second. */
uint64_t plan_throughput(const struct plan *plan, size_t job);
bool plan_caches_whole(const struct plan *plan, size_t dataset);

#endif
