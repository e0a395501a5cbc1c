/* Makes a plan in two steps: placement.c divides the cache, and then bandwidth.c the bandwidth. */
#include "tools/plan/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/plan/bandwidth.h"
#include "tools/plan/placement.h"

bool plan_caches_whole(const struct plan *plan, size_t dataset)
{
	return plan->caches[dataset] == plan->workload->datasets[dataset].size;
}

uint64_t plan_throughput(const struct plan *plan, size_t job)
{
	const size_t dataset = plan->workload->jobs[job].dataset;
	const uint64_t demand = plan->workload->jobs[job].demand;
	const uint64_t size = plan->workload->datasets[dataset].size;
	const uint64_t uncached = size - plan->caches[dataset];
	__uint128_t possible;

	if (uncached == 0)
		return demand;
	possible = ((__uint128_t)plan->bandwidths[job] * size + uncached / 2) / uncached;
	return MIN(demand, possible);
}

static int make_total(struct plan *plan)
{
	const int rc = placement_maximize_throughput(plan);

	if (rc < 0)
		return rc;
	bandwidth_maximize_throughput(plan);
	return 0;
}

/* The less that the jobs would miss at full speed, the higher is the ratio that all can have. */
static int make_fair(struct plan *plan)
{
	const int rc = placement_minimize_bandwidth(plan);

	if (rc < 0)
		return rc;
	bandwidth_divide_fairly(plan);
	return 0;
}

static void make_equal(struct plan *plan)
{
	const struct workload *workload = plan->workload;

	for (size_t i = 0; i < workload->dataset_count; i++)
		plan->caches[i] =
			MIN(workload->datasets[i].size, plan->capacity / workload->dataset_count);
	for (size_t i = 0; i < workload->job_count; i++)
		plan->bandwidths[i] = plan->bandwidth / workload->job_count;
}

int plan_make(struct plan *plan, enum plan_goal goal)
{
	plan->caches = calloc(plan->workload->dataset_count, sizeof(*plan->caches));
	plan->bandwidths = calloc(plan->workload->job_count, sizeof(*plan->bandwidths));
	if (!plan->caches || !plan->bandwidths)
		return -ENOMEM;
	if (goal == PLAN_EQUAL) {
		make_equal(plan);
		return 0;
	}
	/* Without bandwidth, every plan is as fair as any other, so the fastest is chosen. */
	if (goal == PLAN_FAIR && plan->bandwidth > 0)
		return make_fair(plan);
	return make_total(plan);
}

void plan_release(struct plan *plan)
{
	free(plan->caches);
	free(plan->bandwidths);
}
