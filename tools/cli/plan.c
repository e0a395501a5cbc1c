/* larder plan */
#include "tools/plan/plan.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/output/plan_table.h"
#include "tools/plan/amount.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* These flags take what the table does, such as "10Gbit/s". */
static bool read_flag(const struct options *options, enum option_id id, enum amount_kind kind,
		      uint64_t *out)
{
	const char *text = options->values[id].text, *fault;
	double amount;

	if (!text) {
		report("missing --%s (see 'larder plan --help')", option_name(id));
		return false;
	}
	fault = amount_parse(text, &(struct amount_style){ kind }, &amount);
	if (fault)
		report("bad value '%s' for --%s: it %s", text, option_name(id), fault);
	else
		*out = (uint64_t)round(amount);
	return !fault;
}

static bool read_workload(struct workload *out, const char *path)
{
	const int fd =
		strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	char error[WORKLOAD_ERROR_MAX];

	if (fd < 0)
		report_failed(-errno, "read", path);
	else if (workload_read(out, fd, error) < 0)
		report("cannot read '%s': %s", path, error);
	else
		return true;
	return false;
}

/* But for case, and slashes or dots at the end. */
static bool are_alike(const char *a, const char *b)
{
	for (; *a && tolower(*a) == tolower(*b); a++)
		b++;
	return a[strspn(a, "/.")] == '\0' && b[strspn(b, "/.")] == '\0';
}

/* A slip in a name would have one dataset cached twice. */
static void warn_of_twins(const struct workload *workload)
{
	const struct workload_dataset *all = workload->datasets;

	for (const struct workload_dataset *it = all; it < all + workload->dataset_count; it++) {
		const struct workload_dataset *twin = all;

		while (twin->size != it->size || !are_alike(twin->name, it->name))
			twin++;
		if (twin != it)
			report("'%s' and '%s' count as two datasets (spell them alike if they are one)",
			       twin->name, it->name);
	}
}

static json_t *to_json(const struct plan *plan)
{
	const struct workload *workload = plan->workload;
	json_t *datasets = json_array(), *jobs = json_array();
	json_t *all = json_pack("{so so}", "datasets", datasets, "jobs", jobs);
	int rc = all ? 0 : -1;

	for (size_t i = 0; rc == 0 && i < workload->dataset_count; i++)
		rc = json_array_append_new(datasets,
					   json_pack("{so sI}", "dataset",
						     text_json(workload->datasets[i].name), "cache",
						     (json_int_t)plan->caches[i]));
	for (size_t i = 0; rc == 0 && i < workload->job_count; i++)
		rc = json_array_append_new(
			jobs, json_pack("{so sI sI}", "job", text_json(workload->jobs[i].name),
					"bandwidth", (json_int_t)plan->bandwidths[i], "throughput",
					(json_int_t)plan_throughput(plan, i)));
	if (rc == 0)
		return all;
	json_decref(all);
	return NULL;
}

static bool print_table(const struct plan *plan, const char *path)
{
	struct plan equal = { plan->workload, plan->capacity, plan->bandwidth };
	const bool made = !report_failed(plan_make(&equal, PLAN_EQUAL), "plan", path);

	if (made)
		plan_table_print(plan, &equal);
	plan_release(&equal);
	return made;
}

static int run(const struct options *options)
{
	const enum plan_goal goal = option_is_on(options, OPTION_FAIR) ? PLAN_FAIR : PLAN_TOTAL;
	const char *path = options->operands[0];
	struct workload workload = { 0 };
	struct plan plan = { &workload };
	bool done;

	if (!read_flag(options, OPTION_CAPACITY, AMOUNT_BYTES, &plan.capacity) ||
	    !read_flag(options, OPTION_BANDWIDTH, AMOUNT_RATE, &plan.bandwidth))
		return EXIT_USAGE;
	done = read_workload(&workload, path) &&
	       !report_failed(plan_make(&plan, goal), "plan", path);
	if (done) {
		warn_of_twins(&workload);
		done = option_is_on(options, OPTION_JSON) ? command_print_json(to_json(&plan))
							  : print_table(&plan, path);
	}
	if (plan.shortfall > 0)
		report("the search among %zu datasets was cut short; a better plan would add at most "
		       "%s/s",
		       workload.dataset_count, text_size(ceil(plan.shortfall)).text);
	plan_release(&plan);
	workload_release(&workload);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_plan = {
	.name = "plan",
	.operands = "JOBS.csv",
	.summary = "work out how to divide cache space and source bandwidth among jobs",
	.details =
		"Works out how to divide one cache and one source's bandwidth among several jobs,\n"
		"so that their total throughput is highest. It changes nothing: it prints the\n"
		"--max-size to give 'larder fill' for each dataset, and the --max-rate to give\n"
		"'larder run' for each job.\n\n"
		"JOBS.csv has a row for each job, with the columns job, dataset, size and demand.\n"
		"The size is that of the dataset. The demand is the rate at which the job reads\n"
		"data when it never has to wait, such as 330 MB/s. Instead of the demand, you can\n"
		"give the columns batch, sample_size and step_seconds.\n\n"
		"Example:\n"
		"  larder plan jobs.csv --capacity 2T --bandwidth 400MB/s\n",
	.scope = SCOPE_PLAN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
