/* `larder plan` divides cache space and bandwidth among jobs. tools/plan/ does the work. */
#include "tools/plan/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/output/plan_json.h"
#include "tools/cli/output/plan_table.h"
#include "tools/plan/amount.h"
#include "tools/plan/similar_names.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* Parses a required flag. It accepts the same units as the table of jobs, such as "10Gbit/s". */
static bool parse_amount_flag(const struct options *options, enum option_id id,
			      enum amount_kind kind, uint64_t *out)
{
	const struct amount_style style = { .kind = kind };
	const char *text = options->values[id].text;
	const char *problem;
	double amount;

	if (!text) {
		report("missing --%s (see 'larder plan --help')", option_name(id));
		return false;
	}
	problem = amount_parse(text, &style, &amount);
	if (problem) {
		report("bad value '%s' for --%s: it %s", text, option_name(id), problem);
		return false;
	}
	*out = (uint64_t)round(amount);
	return true;
}

static bool read_workload(struct workload *out, const char *path)
{
	char error[WORKLOAD_ERROR_MAX];
	int fd;

	if (strcmp(path, "-") == 0)
		fd = dup(STDIN_FILENO);
	else
		fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		report_failed(-errno, "read", path);
		return false;
	}
	if (workload_read(out, fd, error) < 0) {
		report("cannot read '%s': %s", path, error);
		return false;
	}
	return true;
}

/* The table compares the plan with an equal split, so that has to be worked out too. */
static bool print_table(const struct plan *plan, const char *path)
{
	struct plan equal = {
		.workload = plan->workload,
		.capacity = plan->capacity,
		.bandwidth = plan->bandwidth,
	};
	const int rc = plan_make(&equal, PLAN_EQUAL);

	if (rc == 0)
		plan_table_print(plan, &equal);
	plan_release(&equal);
	return !report_failed(rc, "plan", path);
}

static bool make_and_print(struct plan *plan, const struct options *options, const char *path)
{
	const enum plan_goal goal = option_is_on(options, OPTION_FAIR) ? PLAN_FAIR : PLAN_TOTAL;

	if (report_failed(plan_make(plan, goal), "plan", path))
		return false;
	similar_names_warn(plan->workload);
	if (option_is_on(options, OPTION_JSON))
		return plan_json_print(plan);
	return print_table(plan, path);
}

static int run(const struct options *options)
{
	const char *path = options->operands[0];
	struct workload workload = { 0 };
	struct plan plan = { .workload = &workload };
	bool ok;

	if (!parse_amount_flag(options, OPTION_CAPACITY, AMOUNT_BYTES, &plan.capacity))
		return EXIT_USAGE;
	if (!parse_amount_flag(options, OPTION_BANDWIDTH, AMOUNT_RATE, &plan.bandwidth))
		return EXIT_USAGE;

	ok = read_workload(&workload, path);
	if (ok)
		ok = make_and_print(&plan, options, path);
	if (plan.shortfall > 0)
		report("the search among %zu datasets was cut short; a better plan would add at most "
		       "%s/s",
		       workload.dataset_count, text_size(ceil(plan.shortfall)).text);
	plan_release(&plan);
	workload_release(&workload);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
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
		"give the columns batch, sample_size and step_seconds.\n",
	.examples = "Example:\n"
		    "  larder plan jobs.csv --capacity 2T --bandwidth 400MB/s\n",
	.scope = SCOPE_PLAN,
	.min_operands = 1,
	.max_operands = 1,
	.usage_status = EXIT_USAGE,
	.run = run,
};
