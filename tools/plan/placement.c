/*
 * Chooses which datasets to cache. Below, "hits" are the bytes a second that the cache serves.
 *
 * For given throughputs, the cache saves the most bandwidth if it goes first to the datasets that
 * are read fastest for their size. So some best plan has datasets that are whole, one that is
 * partial, and others with nothing. The total throughput of such a plan is the bandwidth plus its
 * hits, or the demand if that is less, so the best plan is the one with the most hits.
 *
 * A whole dataset hits at its demand. The partial one hits in proportion to its cached fraction
 * only if there is enough bandwidth for its misses. With no bandwidth, this is the knapsack
 * problem. So for each choice of the partial dataset, a branch-and-bound search chooses the whole
 * ones. Its bound supposes that every dataset hits in proportion.
 */
#include "tools/plan/placement.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define STEPS_MAX 200000000  /* about a second */
#define ROUNDING_ERROR 1e-12 /* a relative gain below this may be no gain at all */

/* A dataset, as the search sees it. */
struct item {
	size_t dataset;
	uint64_t size;
	double demand; /* of all its jobs */
	bool is_whole; /* in the current branch */
};

struct search {
	struct plan *plan;  /* its caches are the best found so far */
	double best_hits;   /* the hits of those caches */
	struct item *items; /* sorted, with the most demand for each byte first */
	size_t count;
	size_t partial; /* the index of the item that may be cached in part */
	uint64_t steps; /* the work done so far */
};

static int compare_items(const void *a, const void *b)
{
	const struct item *x = a, *y = b;
	const double x_density = x->demand / (double)x->size;
	const double y_density = y->demand / (double)y->size;

	if (x_density != y_density)
		return x_density > y_density ? -1 : 1;
	/* Of two equals the smaller comes first, so that more jobs have a whole dataset. */
	if (x->size != y->size)
		return x->size < y->size ? -1 : 1;
	if (x->dataset != y->dataset)
		return x->dataset < y->dataset ? -1 : 1;
	return 0;
}

/* On success, the caller frees `search->items`. */
static int search_init(struct search *search, struct plan *plan)
{
	const struct workload *workload = plan->workload;
	const size_t count = workload->dataset_count;
	struct item *items = calloc(count, sizeof(*items));

	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		items[i] = (struct item){ .dataset = i, .size = workload->datasets[i].size };
	for (size_t i = 0; i < workload->job_count; i++)
		items[workload->jobs[i].dataset].demand += (double)workload->jobs[i].demand;
	qsort(items, count, sizeof(*items), compare_items);
	*search = (struct search){ .plan = plan, .items = items, .count = count };
	return 0;
}

/*
 * Gives the plan's unused space to the items, first to last. Returns the index of the first item
 * that is then not whole, or the count if all are.
 */
static size_t allocate_greedily(struct search *search)
{
	uint64_t *caches = search->plan->caches;
	uint64_t space = search->plan->capacity;

	for (size_t i = 0; i < search->count; i++)
		space -= caches[i];
	for (size_t i = 0; i < search->count; i++) {
		const struct item *item = &search->items[i];
		const uint64_t more = MIN(space, item->size - caches[item->dataset]);

		caches[item->dataset] += more;
		space -= more;
		if (caches[item->dataset] < item->size)
			return i;
	}
	return search->count;
}

/* Returns the item's hits with `cached` bytes in the cache, if it may have all the bandwidth. */
static double hits_of(const struct search *search, const struct item *item, uint64_t cached)
{
	double epochs_wanted, epochs_possible; /* each second */

	if (cached >= item->size)
		return item->demand;
	epochs_wanted = item->demand / (double)item->size;
	epochs_possible = (double)search->plan->bandwidth / (double)(item->size - cached);
	return (double)cached * fmin(epochs_wanted, epochs_possible);
}

/* Gives the item what it can use of *space. Returns its hits if bandwidth were no limit. */
static double fill_in_proportion(const struct item *item, uint64_t *space)
{
	const uint64_t cached = MIN(*space, item->size);

	*space -= cached;
	return item->demand * ((double)cached / (double)item->size);
}

/* Returns the most hits that the partial item and the items from `next` on could get of `space`. */
static double upper_bound(struct search *search, size_t next, uint64_t space)
{
	double hits = 0;

	if (search->partial < next)
		hits = fill_in_proportion(&search->items[search->partial], &space);
	for (size_t i = next; i < search->count && space > 0; i++) {
		hits += fill_in_proportion(&search->items[i], &space);
		search->steps++;
	}
	return hits;
}

static bool beats_best(const struct search *search, double hits)
{
	return hits > search->best_hits * (1 + ROUNDING_ERROR);
}

/* Gives `space` to the partial item, and makes the current branch the plan if it is the best. */
static void keep_if_best(struct search *search, uint64_t space, double whole_hits)
{
	const struct item *partial = &search->items[search->partial];
	const double hits = whole_hits + hits_of(search, partial, space);
	uint64_t *caches = search->plan->caches;

	if (!beats_best(search, hits))
		return;
	search->best_hits = hits;
	for (size_t i = 0; i < search->count; i++) {
		const struct item *item = &search->items[i];

		caches[item->dataset] = item->is_whole ? item->size : 0;
	}
	caches[partial->dataset] = MIN(space, partial->size);
}

/* An item like the one tried before it would lead to the same plans. `tried` may be NULL. */
static bool is_like(const struct item *item, const struct item *tried)
{
	return tried && item->size == tried->size && item->demand == tried->demand;
}

/* Tries each item from `next` on as the next whole one. The whole ones so far leave `space`. */
static void branch(struct search *search, size_t next, uint64_t space, double whole_hits)
{
	const struct item *tried = NULL;

	keep_if_best(search, space, whole_hits);
	for (size_t i = next; i < search->count && search->steps < STEPS_MAX; i++) {
		struct item *item = &search->items[i];

		search->steps++;
		if (i == search->partial || item->size > space || is_like(item, tried))
			continue;
		/* The items are sorted, so the bound for a later one can only be lower. */
		if (!beats_best(search, whole_hits + upper_bound(search, i, space)))
			break;
		item->is_whole = true;
		branch(search, i + 1, space - item->size, whole_hits + item->demand);
		item->is_whole = false;
		tried = item;
	}
}

/* Searches with each item as the partial one, from `first` on, or until `bound` is reached. */
static void try_each_partial(struct search *search, size_t first, double bound)
{
	const struct item *tried = NULL;

	for (size_t i = 0; i < search->count && beats_best(search, bound); i++) {
		search->partial = (first + i) % search->count;
		if (!is_like(&search->items[search->partial], tried))
			branch(search, 0, search->plan->capacity, 0);
		tried = &search->items[search->partial];
	}
}

int placement_minimize_bandwidth(struct plan *plan)
{
	struct search search;
	const int rc = search_init(&search, plan);

	if (rc < 0)
		return rc;
	allocate_greedily(&search);
	free(search.items);
	return 0;
}

int placement_maximize_throughput(struct plan *plan)
{
	struct search search;
	const int rc = search_init(&search, plan);
	size_t greedy_partial;
	double bound;

	if (rc < 0)
		return rc;
	/* The greedy plan is the best unless bandwidth is short, and then it is a good start. */
	greedy_partial = allocate_greedily(&search);
	for (size_t i = 0; i < search.count; i++) {
		const struct item *item = &search.items[i];

		search.best_hits += hits_of(&search, item, plan->caches[item->dataset]);
	}
	bound = upper_bound(&search, 0, plan->capacity);
	try_each_partial(&search, greedy_partial, bound);
	if (search.steps >= STEPS_MAX && beats_best(&search, bound))
		plan->shortfall = bound - search.best_hits;
	/* The best plan may leave space that adds no hits. It is given out all the same. */
	allocate_greedily(&search);
	free(search.items);
	return 0;
}
