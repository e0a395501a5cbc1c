/*
 * Gives bandwidth to a group of jobs so that all run at the same ratio of throughput to demand. The
 * amounts are whole bytes a second, and their sum never exceeds what there is.
 */
#include "tools/plan/bandwidth.h"

#include <math.h>
#include <sys/param.h>

#define BISECTIONS 128

/* A group of jobs, by whether any of their dataset is cached. */
enum group {
	GROUP_CACHED,
	GROUP_UNCACHED,
	GROUP_ALL
};

static bool is_in_group(const struct plan *plan, size_t job, enum group group)
{
	const uint64_t cached = plan->caches[plan->workload->jobs[job].dataset];

	if (group == GROUP_ALL)
		return true;
	return group == (cached > 0 ? GROUP_CACHED : GROUP_UNCACHED);
}

/* Returns the least bandwidth with which a job runs at `ratio` of its demand. */
static uint64_t bandwidth_needed(const struct plan *plan, size_t job, double ratio)
{
	const size_t dataset = plan->workload->jobs[job].dataset;
	const uint64_t size = plan->workload->datasets[dataset].size;
	const uint64_t uncached = size - plan->caches[dataset];
	const __uint128_t product = (__uint128_t)plan->workload->jobs[job].demand * uncached;
	const uint64_t at_full_speed = (product + size - 1) / size;
	uint64_t at_ratio;

	if (ratio >= 1)
		return at_full_speed;
	at_ratio = (uint64_t)ceil(ratio * (double)product / (double)size);
	return MIN(at_ratio, at_full_speed);
}

static bool is_enough(const struct plan *plan, enum group group, double ratio, uint64_t bandwidth)
{
	__uint128_t needed = 0;

	for (size_t job = 0; job < plan->workload->job_count; job++)
		if (is_in_group(plan, job, group))
			needed += bandwidth_needed(plan, job, ratio);
	return needed <= bandwidth;
}

/* Raises each job in turn towards `ratio`, while the bandwidth lasts. Returns what is left. */
static uint64_t raise_to(struct plan *plan, enum group group, double ratio, uint64_t left)
{
	for (size_t job = 0; job < plan->workload->job_count; job++) {
		uint64_t wanted, given;

		if (!is_in_group(plan, job, group))
			continue;
		wanted = bandwidth_needed(plan, job, ratio) - plan->bandwidths[job];
		given = MIN(wanted, left);
		plan->bandwidths[job] += given;
		left -= given;
	}
	return left;
}

/*
 * Runs the group's jobs at the highest ratio that all can have, and returns the bandwidth that is
 * left. That ratio is about the bandwidth over all that they would miss at full speed. It is found
 * by bisection, since a rounded quotient could give 0 to a job that has nearly all of its dataset.
 */
static uint64_t divide_evenly(struct plan *plan, enum group group, uint64_t bandwidth)
{
	double low = 0, high = 1;
	uint64_t left;

	for (int i = 0; i < BISECTIONS; i++) {
		const double middle = (low + high) / 2;

		if (is_enough(plan, group, middle, bandwidth))
			low = middle;
		else
			high = middle;
	}
	/* Every job gets the lower ratio, and what rounding leaves over goes towards the higher. */
	left = raise_to(plan, group, low, bandwidth);
	return raise_to(plan, group, high, left);
}

void bandwidth_maximize_throughput(struct plan *plan)
{
	/* A byte that is fetched for the partial dataset goes furthest, since hits come with it. */
	const uint64_t left = divide_evenly(plan, GROUP_CACHED, plan->bandwidth);

	divide_evenly(plan, GROUP_UNCACHED, left);
}

void bandwidth_divide_fairly(struct plan *plan)
{
	divide_evenly(plan, GROUP_ALL, plan->bandwidth);
}
