/* Builds a plan's JSON. Each function that makes a value returns NULL if there is no memory. */
#include "tools/cli/output/plan_json.h"

#include "tools/cli/output/json_line.h"
#include "tools/util/text.h"

static json_t *dataset_json(const struct plan *plan, size_t dataset)
{
	return json_pack("{so sI}", "dataset", text_json(plan->workload->datasets[dataset].name),
			 "cache", (json_int_t)plan->caches[dataset]);
}

static json_t *job_json(const struct plan *plan, size_t job)
{
	return json_pack("{so sI sI}", "job", text_json(plan->workload->jobs[job].name),
			 "bandwidth", (json_int_t)plan->bandwidths[job], "throughput",
			 (json_int_t)plan_throughput(plan, job));
}

static json_t *make_array(const struct plan *plan, size_t count,
			  json_t *(*make_item)(const struct plan *plan, size_t index))
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(array, make_item(plan, i)) != 0) {
			json_decref(array);
			return NULL;
		}
	}
	return array;
}

bool plan_json_print(const struct plan *plan)
{
	json_t *datasets = make_array(plan, plan->workload->dataset_count, dataset_json);
	json_t *jobs = make_array(plan, plan->workload->job_count, job_json);

	return print_json_line(json_pack("{so so}", "datasets", datasets, "jobs", jobs));
}
