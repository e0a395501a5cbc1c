/*
 * For given throughputs, the cache spares the most bandwidth if it goes to datasets in the order of
 * throughput for each byte. So some best plan has datasets that are whole, one that is partial, and
 * others with nothing. Its total is the bandwidth plus its hits, or the demand if that is less.
 *
 * A whole dataset hits at its demand. The partial one hits in proportion to its share only if there
 * is the bandwidth for its misses, and with none this is the knapsack problem. So for each choice
 * of the partial one, this branches on the whole ones, bounded by hits in proportion.
 */
#include "tools/plan/placement.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#define STEPS_MAX 200000000 /* about a second */
#define ROUNDING 1e-12	    /* a gain of a smaller share may be no gain */

struct item {
	size_t dataset;
	uint64_t size;
	double demand; /* of all its jobs */
	bool whole;    /* in the branch at hand */
};

struct search {
	struct plan *plan;
	struct item *items; /* the most demand for each byte first */
	size_t count;
	size_t partial;
	double hits; /* of the plan's caches, which are the best so far */
	uint64_t steps;
};

/* Of equals, the smaller comes first, since more jobs then have all of theirs. */
static int compare_items(const void *a, const void *b)
{
	const struct item *x = a, *y = b;
	const double first = x->demand / (double)x->size, second = y->demand / (double)y->size;

	if (first != second)
		return first > second ? -1 : 1;
	if (x->size != y->size)
		return x->size < y->size ? -1 : 1;
	return (x->dataset > y->dataset) - (x->dataset < y->dataset);
}

static int search_init(struct search *search, struct plan *plan)
{
	const struct workload *workload = plan->workload;
	struct item *items = calloc(workload->dataset_count, sizeof(*items));

	*search = (struct search){ plan, items, workload->dataset_count };
	if (!items)
		return -ENOMEM;
	for (size_t i = 0; i < search->count; i++)
		items[i] = (struct item){ i, workload->datasets[i].size };
	for (size_t i = 0; i < workload->job_count; i++)
		items[workload->jobs[i].dataset].demand += (double)workload->jobs[i].demand;
	qsort(items, search->count, sizeof(*items), compare_items);
	return 0;
}

/* Gives out in order what the plan has left. Returns the first item that is not whole, if any. */
static size_t allocate_greedily(struct search *search)
{
	uint64_t *caches = search->plan->caches, space = search->plan->capacity;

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

static double hits_of(const struct search *search, const struct item *item, uint64_t cache)
{
	if (cache >= item->size)
		return item->demand;
	return (double)cache * fmin(item->demand / (double)item->size,
				    (double)search->plan->bandwidth / (double)(item->size - cache));
}

static double take_in_proportion(const struct item *item, uint64_t *space)
{
	const uint64_t cache = MIN(*space, item->size);

	*space -= cache;
	return item->demand * ((double)cache / (double)item->size);
}

/* No use of `room` by the partial item and those from `next` on hits more. */
static double bound(struct search *search, size_t next, uint64_t space)
{
	double hits = 0;

	if (search->partial < next)
		hits = take_in_proportion(&search->items[search->partial], &space);
	for (; next < search->count && space > 0; next++, search->steps++)
		hits += take_in_proportion(&search->items[next], &space);
	return hits;
}

static bool is_better(const struct search *search, double hits)
{
	return hits > search->hits * (1 + ROUNDING);
}

/* The branch at hand, with `room` left for the partial item. */
static void consider(struct search *search, uint64_t space, double hits)
{
	const struct item *partial = &search->items[search->partial];
	uint64_t *caches = search->plan->caches;

	hits += hits_of(search, partial, space);
	if (!is_better(search, hits))
		return;
	search->hits = hits;
	for (const struct item *item = search->items; item < search->items + search->count; item++)
		caches[item->dataset] = item->whole ? item->size : 0;
	caches[partial->dataset] = MIN(space, partial->size);
}

static bool are_alike(const struct item *item, const struct item *other)
{
	return other && item->size == other->size && item->demand == other->demand;
}

static void branch(struct search *search, size_t next, uint64_t space, double hits)
{
	const struct item *tried = NULL;

	consider(search, space, hits);
	for (; next < search->count && search->steps++ < STEPS_MAX; next++) {
		struct item *item = &search->items[next];

		if (next == search->partial || item->size > space || are_alike(item, tried))
			continue;
		if (!is_better(search, hits + bound(search, next, space)))
			break;
		item->whole = true;
		branch(search, next + 1, space - item->size, hits + item->demand);
		item->whole = false;
		tried = item;
	}
}

int placement_minimize_bandwidth(struct plan *plan)
{
	struct search search;
	const int rc = search_init(&search, plan);

	if (rc == 0)
		allocate_greedily(&search);
	free(search.items);
	return rc;
}

int placement_maximize_throughput(struct plan *plan)
{
	struct search search;
	const int rc = search_init(&search, plan);
	double most;
	size_t first;

	if (rc < 0)
		return rc;
	/* This is best unless bandwidth is short, and then it is a good start. */
	first = allocate_greedily(&search);
	for (const struct item *item = search.items; item < search.items + search.count; item++)
		search.hits += hits_of(&search, item, plan->caches[item->dataset]);
	most = bound(&search, 0, plan->capacity);

	for (size_t i = 0; i < search.count && is_better(&search, most); i++) {
		search.partial = (first + i) % search.count;
		if (i == 0 || !are_alike(&search.items[search.partial],
					 &search.items[(first + i - 1) % search.count]))
			branch(&search, 0, plan->capacity, 0);
	}
	if (search.steps >= STEPS_MAX && is_better(&search, most))
		plan->shortfall = most - search.hits;
	allocate_greedily(&search);
	free(search.items);
	return 0;
}
