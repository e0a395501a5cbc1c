/* Prints a table of the datasets, a table of the jobs, and then what the plan uses in all. */
#include "tools/cli/output/plan_table.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "tools/plan/flags.h"
#include "tools/util/report.h"

#define NAME_WIDTH_MAX 40 /* a longer name pushes only its own row to the right */

/* Counts a name's characters, up to NAME_WIDTH_MAX. A byte that is not UTF-8 counts as one. */
static int width_of(const char *name)
{
	int width = 0;

	while (*name) {
		const size_t length = text_char_length(name);

		name += length > 0 ? length : 1;
		width++;
	}
	return MIN(width, NAME_WIDTH_MAX);
}

static void print_name(const char *name, int width)
{
	report_escaped(stdout, name);
	printf("%*s", width - width_of(name), "");
}

static struct short_text rate_text(double bytes)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%.40s/s", text_size(bytes).text);
	return out;
}

/* Rounds to a whole percentage, but gives 0 only for nothing, and 100 only for everything. */
static double percent(double part, double all)
{
	const double rounded = round(100 * part / all);

	if (part > 0 && part < all)
		return fmin(fmax(rounded, 1), 99);
	return rounded;
}

static void print_datasets(const struct plan *plan, int width)
{
	print_name("DATASET", width);
	printf("  %12s  %12s  %5s  %s\n", "SIZE", "CACHE", "SHARE", "FILL WITH");
	for (size_t i = 0; i < plan->workload->dataset_count; i++) {
		const struct workload_dataset *dataset = &plan->workload->datasets[i];
		const double size = (double)dataset->size;
		const double cache = (double)plan->caches[i];

		print_name(dataset->name, width);
		printf("  %12s  %12s  %4.0f%%  %s\n", text_size(size).text, text_size(cache).text,
		       percent(cache, size), flags_max_size(plan, i).text);
	}
}

static struct short_text how_to_run(const struct plan *plan, size_t job, uint64_t margin)
{
	if (plan->bandwidths[job] > 0)
		return flags_max_rate(plan->bandwidths[job] + margin);
	if (plan_throughput(plan, job) > 0)
		return (struct short_text){ .text = "(no limit: it never misses)" };
	return (struct short_text){ .text = "(must wait: no bandwidth)" };
}

/* A job's demand, and its throughput under the plan and under the equal split. */
struct speeds {
	double demand, planned, equal;
};

static void print_speeds(struct speeds speeds)
{
	printf("  %12s  %12s  %10.0f%%  %10.0f%%", rate_text(speeds.demand).text,
	       rate_text(speeds.planned).text, percent(speeds.planned, speeds.demand),
	       percent(speeds.equal, speeds.demand));
}

static void print_jobs(const struct plan *plan, const struct plan *equal, int width)
{
	const uint64_t margin = flags_margin(plan);
	struct speeds total = { 0 };

	print_name("JOB", width);
	printf("  %12s  %12s  %11s  %11s  %s\n", "DEMAND", "THROUGHPUT", "UTILISATION",
	       "EQUAL SPLIT", "RUN WITH");
	for (size_t i = 0; i < plan->workload->job_count; i++) {
		const struct workload_job *job = &plan->workload->jobs[i];
		const struct speeds speeds = {
			.demand = (double)job->demand,
			.planned = (double)plan_throughput(plan, i),
			.equal = (double)plan_throughput(equal, i),
		};

		print_name(job->name, width);
		print_speeds(speeds);
		printf("  %s\n", how_to_run(plan, i, margin).text);
		total.demand += speeds.demand;
		total.planned += speeds.planned;
		total.equal += speeds.equal;
	}
	print_name("(all)", width);
	print_speeds(total);
	putchar('\n');
}

static void print_totals(const struct plan *plan)
{
	double cache = 0, overhead = 0, bandwidth = 0;

	for (size_t i = 0; i < plan->workload->dataset_count; i++) {
		cache += (double)plan->caches[i];
		overhead += (double)flags_overhead(plan, i);
	}
	for (size_t i = 0; i < plan->workload->job_count; i++)
		bandwidth += (double)plan->bandwidths[i];
	printf("Cache: %s of %s, and about %s more for indexes and padding.\n",
	       text_size(cache).text, text_size((double)plan->capacity).text,
	       text_size(overhead).text);
	printf("Bandwidth: %s of %s.\n", rate_text(bandwidth).text,
	       rate_text((double)plan->bandwidth).text);
}

void plan_table_print(const struct plan *plan, const struct plan *equal)
{
	const struct workload *workload = plan->workload;
	int width = width_of("DATASET");

	for (size_t i = 0; i < workload->dataset_count; i++)
		width = MAX(width, width_of(workload->datasets[i].name));
	for (size_t i = 0; i < workload->job_count; i++)
		width = MAX(width, width_of(workload->jobs[i].name));
	print_datasets(plan, width);
	putchar('\n');
	print_jobs(plan, equal, width);
	putchar('\n');
	print_totals(plan);
}
