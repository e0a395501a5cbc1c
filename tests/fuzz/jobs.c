/* Takes each input as a table of jobs, and checks that no plan gives out more than there is. */
#include "tests/fuzz/fuzz.h"
#include "tools/plan/flags.h"

static void check_plan(const struct workload *workload, enum plan_goal goal)
{
	struct plan plan = { .workload = workload, .capacity = 1ULL << 40, .bandwidth = 1 << 27 };
	uint64_t capacity = plan.capacity, bandwidth = plan.bandwidth;

	assert(plan_make(&plan, goal) == 0);
	for (size_t i = 0; i < workload->dataset_count; i++) {
		assert(plan.caches[i] <= workload->datasets[i].size && plan.caches[i] <= capacity);
		assert(flags_overhead(&plan, i) < INT64_MAX);
		capacity -= plan.caches[i];
	}
	for (size_t i = 0; i < workload->job_count; i++) {
		assert(workload->jobs[i].demand > 0 && plan.bandwidths[i] <= bandwidth);
		bandwidth -= plan.bandwidths[i];
	}
	plan_release(&plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char error[WORKLOAD_ERROR_MAX];
	struct workload workload;

	if (workload_read(&workload, fuzz_file(data, size), error) == 0)
		check_plan(&workload, (enum plan_goal)(size % 3));
	else
		assert(strncmp(error, "line ", strlen("line ")) == 0);
	workload_release(&workload);
	return 0;
}
