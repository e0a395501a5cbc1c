#include "tools/plan/plan.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/plan/placement.h"

#define BISECTIONS 128

typedef unsigned __int128 product;

bool plan_caches_whole(const struct plan *plan, size_t dataset)
{
	return plan->caches[dataset] == plan->workload->datasets[dataset].size;
}

uint64_t plan_throughput(const struct plan *plan, size_t job)
{
	const struct workload_job *it = &plan->workload->jobs[job];
	const uint64_t size = plan->workload->datasets[it->dataset].size;
	const uint64_t uncached = size - plan->caches[it->dataset];

	if (uncached == 0)
		return it->demand;
	return MIN(it->demand, ((product)plan->bandwidths[job] * size + uncached / 2) / uncached);
}

/* The least bandwidth with which a job runs at `ratio` of its demand. */
static uint64_t bandwidth_needed(const struct plan *plan, size_t job, double ratio)
{
	const struct workload_job *it = &plan->workload->jobs[job];
	const uint64_t size = plan->workload->datasets[it->dataset].size;
	const product missed = (product)it->demand * (size - plan->caches[it->dataset]);
	const uint64_t all = (missed + size - 1) / size;

	return ratio < 1 ? MIN(all, (uint64_t)ceil(ratio * (double)missed / (double)size)) : all;
}

/* The jobs that bandwidth is shared among, by whether any of their dataset is cached. */
enum group {
	GROUP_CACHED = 1,
	GROUP_UNCACHED = 2,
};

static bool is_among(const struct plan *plan, size_t job, unsigned groups)
{
	return groups &
	       (plan->caches[plan->workload->jobs[job].dataset] ? GROUP_CACHED : GROUP_UNCACHED);
}

static bool affords(const struct plan *plan, unsigned groups, double ratio, uint64_t bandwidth)
{
	product needed = 0;

	for (size_t job = 0; job < plan->workload->job_count; job++)
		if (is_among(plan, job, groups))
			needed += bandwidth_needed(plan, job, ratio);
	return needed <= bandwidth;
}

/* Raises each job towards `ratio`, while the bandwidth lasts. Returns what is left. */
static uint64_t raise_to(struct plan *plan, unsigned groups, double ratio, uint64_t left)
{
	for (size_t job = 0; job < plan->workload->job_count; job++) {
		if (is_among(plan, job, groups)) {
			const uint64_t more = MIN(left, bandwidth_needed(plan, job, ratio) -
								plan->bandwidths[job]);

			plan->bandwidths[job] += more;
			left -= more;
		}
	}
	return left;
}

/*
 * Runs the jobs at the highest ratio that all can have, and returns what is left. It bisects,
 * because a share that was merely rounded could be 0 for a job that has nearly all of its dataset.
 */
static uint64_t allocate_evenly(struct plan *plan, unsigned groups, uint64_t bandwidth)
{
	double low = 0, high = 1;

	for (int i = 0; i < BISECTIONS; i++) {
		const double middle = (low + high) / 2;

		*(affords(plan, groups, middle, bandwidth) ? &low : &high) = middle;
	}
	return raise_to(plan, groups, high, raise_to(plan, groups, low, bandwidth));
}

/* At most one dataset is cached in part, and a byte that is fetched for it goes furthest. */
static int make_total(struct plan *plan)
{
	const int rc = placement_maximize_throughput(plan);

	if (rc == 0)
		allocate_evenly(plan, GROUP_UNCACHED,
				allocate_evenly(plan, GROUP_CACHED, plan->bandwidth));
	return rc;
}

/* The ratio that all can have is the bandwidth over all that they would miss at full speed. */
static int make_fair(struct plan *plan)
{
	const int rc = placement_minimize_bandwidth(plan);

	if (rc == 0)
		allocate_evenly(plan, GROUP_CACHED | GROUP_UNCACHED, plan->bandwidth);
	return rc;
}

static int make_equal(struct plan *plan)
{
	const struct workload *workload = plan->workload;

	for (size_t i = 0; i < workload->dataset_count; i++)
		plan->caches[i] =
			MIN(workload->datasets[i].size, plan->capacity / workload->dataset_count);
	for (size_t i = 0; i < workload->job_count; i++)
		plan->bandwidths[i] = plan->bandwidth / workload->job_count;
	return 0;
}

int plan_make(struct plan *plan, enum plan_goal goal)
{
	plan->caches = calloc(plan->workload->dataset_count, sizeof(*plan->caches));
	plan->bandwidths = calloc(plan->workload->job_count, sizeof(*plan->bandwidths));
	if (!plan->caches || !plan->bandwidths)
		return -ENOMEM;
	if (goal == PLAN_EQUAL)
		return make_equal(plan);
	/* Without bandwidth, every plan is as fair as any other. */
	return goal == PLAN_FAIR && plan->bandwidth > 0 ? make_fair(plan) : make_total(plan);
}

void plan_release(struct plan *plan)
{
	free(plan->caches);
	free(plan->bandwidths);
}
