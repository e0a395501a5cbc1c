/* Tests plans against a search by brute force, and at the limits of their amounts. */
#include "tools/plan/plan.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/plan/flags.h"
#include "tools/plan/placement.h"

#define MOST 1000
#define MILLION 1000000 /* rates are in millions, so that whole bytes cost nothing */

static struct workload_dataset datasets[MOST];
static struct workload_job jobs[MOST];
static struct workload workload = { .datasets = datasets, .jobs = jobs };
static struct plan plan;

static void release(void)
{
	plan_release(&plan);
}

TestSuite(plan, .fini = release);

static uint64_t draw(uint64_t least, uint64_t most)
{
	return least + ((uint64_t)lrand48() << 32 ^ (uint64_t)lrand48()) % (most - least + 1);
}

static void add(uint64_t size, uint64_t demand)
{
	jobs[workload.job_count++] = (struct workload_job){
		.name = "",
		.dataset = workload.dataset_count,
		.demand = demand,
	};
	datasets[workload.dataset_count++] = (struct workload_dataset){ .name = "", .size = size };
}

static void make(uint64_t capacity, uint64_t bandwidth, enum plan_goal goal)
{
	release();
	plan = (struct plan){ .workload = &workload, .capacity = capacity, .bandwidth = bandwidth };
	cr_assert_eq(plan_make(&plan, goal), 0);
	for (size_t i = 0; i < workload.dataset_count; i++)
		if (plan.caches[i] > datasets[i].size ||
		    __builtin_sub_overflow(capacity, plan.caches[i], &capacity))
			cr_assert_fail("dataset %zu has too much", i);
	for (size_t i = 0; i < workload.job_count; i++)
		if (__builtin_sub_overflow(bandwidth, plan.bandwidths[i], &bandwidth))
			cr_assert_fail("job %zu has too much", i);
}

static double planned_total(void)
{
	double total = 0;

	for (size_t i = 0; i < workload.job_count; i++)
		total += (double)plan_throughput(&plan, i);
	return total;
}

static double planned_lowest(void)
{
	double lowest = 1;

	for (size_t i = 0; i < workload.job_count; i++)
		lowest = fmin(lowest, (double)plan_throughput(&plan, i) / (double)jobs[i].demand);
	return lowest;
}

/* With the caches given, this is linear: the jobs that miss least come first. */
static double best_total(const double *misses)
{
	double total = 0, left = (double)plan.bandwidth;
	unsigned served = 0;

	for (size_t turn = 0; turn < workload.job_count; turn++) {
		double miss = 2, speed;
		size_t next = 0;

		for (size_t i = 0; i < workload.job_count; i++) {
			if (!(served >> i & 1) && misses[jobs[i].dataset] < miss) {
				miss = misses[jobs[i].dataset];
				next = i;
			}
		}
		served |= 1U << next;
		speed = fmin((double)jobs[next].demand, miss > 0 ? left / miss : INFINITY);
		left -= speed * miss;
		total += speed;
	}
	return total;
}

static double best_lowest(const double *misses)
{
	double needed = 0;

	for (size_t i = 0; i < workload.job_count; i++)
		needed += (double)jobs[i].demand * misses[jobs[i].dataset];
	return needed > 0 ? fmin(1, (double)plan.bandwidth / needed) : 1;
}

/* Tries every number of bytes for every dataset. */
static double brute_force(double (*merit)(const double *), size_t dataset, uint64_t space)
{
	static double misses[MOST];
	double best = 0;

	if (dataset == workload.dataset_count)
		return merit(misses);
	for (uint64_t cache = 0; cache <= space && cache <= datasets[dataset].size; cache++) {
		misses[dataset] = 1 - (double)cache / (double)datasets[dataset].size;
		best = fmax(best, brute_force(merit, dataset + 1, space - cache));
	}
	return best;
}

static void draw_small_case(long seed, enum plan_goal goal)
{
	srand48(seed);
	workload.dataset_count = workload.job_count = 0;
	for (uint64_t count = draw(1, 5); count > 0; count--)
		add(draw(1, 8), draw(1, 12) * MILLION);
	for (uint64_t count = draw(0, 2); count > 0; count--)
		jobs[workload.job_count++] = (struct workload_job){
			.name = "",
			.dataset = draw(0, workload.dataset_count - 1),
			.demand = draw(1, 12) * MILLION,
		};
	make(draw(0, 20), draw(0, seed % 2 ? 40 : 300) * MILLION / 10, goal);
}

Test(plan, the_total_is_that_of_brute_force)
{
	for (long seed = 0; seed < 4000; seed++) {
		draw_small_case(seed, PLAN_TOTAL);
		cr_assert_float_eq(planned_total(), brute_force(best_total, 0, plan.capacity), 20,
				   "seed %ld", seed);
	}
}

Test(plan, the_lowest_ratio_is_that_of_brute_force)
{
	for (long seed = 0; seed < 4000; seed++) {
		draw_small_case(seed, PLAN_FAIR);
		cr_assert_float_eq(planned_lowest(), brute_force(best_lowest, 0, plan.capacity),
				   1e-4, "seed %ld", seed);
	}
}

Test(plan, no_amounts_are_so_large_or_small_that_the_shares_exceed_the_supply)
{
	for (long seed = 0; seed < 3000; seed++) {
		srand48(seed);
		workload.dataset_count = workload.job_count = 0;
		for (int i = 0; i < 5; i++)
			add(draw(1, INT64_MAX >> draw(0, 62)), draw(1, INT64_MAX >> draw(0, 62)));
		make(INT64_MAX >> draw(0, 63), INT64_MAX >> draw(0, 63),
		     (enum plan_goal)(seed % 3));
	}
}

Test(plan, a_fair_share_of_less_than_a_byte_is_not_rounded_to_nothing)
{
	add(1000000, 1000);
	add(1000000, 900);
	make(999999, 100, PLAN_FAIR);
	cr_assert(plan.bandwidths[0] == 1 && plan.bandwidths[1] == 99);
}

/* Where all have the same demand for each byte, no bound cuts a branch off. */
Test(plan, the_search_is_whole_up_to_its_stated_limit)
{
	for (int eighths = 1; eighths < 8; eighths += 2) {
		uint64_t all = 0;

		workload.dataset_count = workload.job_count = 0;
		for (int i = 0; i < PLACEMENT_EXACT_MAX; i++) {
			const uint64_t size = 2 * draw(MILLION, 9 * MILLION);

			add(size, size);
			all += size;
		}
		make(all * eighths / 8 | 1, 0, PLAN_TOTAL);
		cr_assert_eq(plan.shortfall, 0);
	}
}

Test(plan, many_datasets_that_are_alike_need_no_long_search)
{
	for (int i = 0; i < MOST; i++)
		add(1000, MILLION);
	make(500500, 1, PLAN_TOTAL);
	cr_assert(plan.shortfall == 0 && planned_total() == 500.0 * MILLION + 2);
}

Test(plan, a_rate_is_spelt_no_higher_than_it_is)
{
	static const struct {
		uint64_t bandwidth;
		const char *flag;
	} cases[] = { { 1, "--max-rate 1" },
		      { 1025, "--max-rate 1025" },
		      { 50 << 20, "--max-rate 50M" },
		      { (50 << 20) - 1, "--max-rate 51199K" } };

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		cr_assert_eq(strcmp(flags_max_rate(cases[i].bandwidth).text, cases[i].flag), 0,
			     "%s", cases[i].flag);
}
