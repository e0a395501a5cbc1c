#include "tools/prefetch/tracker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/write/pack_writer.h"

/*
 * Workers read different batches, so opens are close if they lie within the prepared stretch of
 * each other. These shares of the files bound that, so that random opens are seldom close.
 */
#define CLOSE_LEAST_DIVISOR 32
#define CLOSE_MOST_DIVISOR 8
#define CLOSE_MIN 16
/* An order may span epochs. One that has a file more often than this is followed only roughly. */
#define CHAIN_MAX 1024

static uint32_t *head_of(const struct tracker *tracker, uint64_t id)
{
	return &tracker->heads[id % (tracker->list->count + 1)];
}

int tracker_init(struct tracker *tracker, const struct read_order *list)
{
	*tracker = (struct tracker){
		.list = list,
		.heads = calloc(list->count + 1, sizeof(*tracker->heads)),
		.chains = calloc(list->count + 1, sizeof(*tracker->chains)),
	};
	if (!tracker->heads || !tracker->chains)
		return -ENOMEM;
	for (size_t place = list->count; place-- > 0;) {
		uint32_t *head = head_of(tracker, read_order_entry(list, place).id);

		tracker->chains[place] = *head;
		*head = place + 1;
	}
	return 0;
}

void tracker_release(struct tracker *tracker)
{
	free(tracker->heads);
	free(tracker->chains);
}

static uint64_t cost_at(const struct tracker *tracker, size_t place)
{
	return cs_file_cost(read_order_entry(tracker->list, place).size);
}

void tracker_advance(struct tracker *tracker)
{
	tracker->ahead += cost_at(tracker, tracker->cursor++);
}

static size_t distance(size_t a, size_t b)
{
	return a > b ? a - b : b - a;
}

/* Where the order has that file, nearest to `near` and not before `first`. */
static size_t find_place(const struct tracker *tracker, uint64_t id, size_t near, size_t first)
{
	uint32_t link = *head_of(tracker, id);
	size_t best = TRACKER_NOWHERE;

	for (int steps = 0; link && steps < CHAIN_MAX; steps++, link = tracker->chains[link - 1])
		if (link > first && distance(link - 1, near) < distance(best, near) &&
		    read_order_entry(tracker->list, link - 1).id == id)
			best = link - 1;
	return best;
}

size_t tracker_find_ahead(const struct tracker *tracker, uint64_t id)
{
	const size_t place = find_place(tracker, id, tracker->place, tracker->place);

	return place < tracker->cursor ? place : TRACKER_NOWHERE;
}

/* How far the strays lie from that place. It stops counting once that is past `most`. */
static size_t spread_at(const struct tracker *tracker, size_t place, size_t most)
{
	size_t spread = 0;

	for (int i = 0; i < TRACKER_STRAYS && spread <= most; i++) {
		const size_t found = find_place(tracker, tracker->strays[i], place, 0);

		spread = MAX(spread, distance(found, place));
	}
	return spread;
}

static size_t close_distance(const struct tracker *tracker)
{
	const size_t files = tracker->list->files, stretch = tracker->cursor - tracker->place;
	const size_t least = MAX(files / CLOSE_LEAST_DIVISOR, CLOSE_MIN);
	const size_t wanted = MIN(stretch, files / CLOSE_MOST_DIVISOR);

	return MAX(least, wanted);
}

/* Every epoch has these files, but only the job's has them together. */
static size_t find_strays(const struct tracker *tracker, uint64_t id)
{
	size_t best = TRACKER_NOWHERE, least = close_distance(tracker);

	for (size_t place = find_place(tracker, id, 0, 0); place != TRACKER_NOWHERE;
	     place = find_place(tracker, id, place, place + 1)) {
		const size_t spread = spread_at(tracker, place, least);

		if (spread < least || (spread == least && distance(place, tracker->place) <
								  distance(best, tracker->place))) {
			least = spread;
			best = place;
		}
	}
	return best;
}

static void note_stray(struct tracker *tracker, uint64_t id)
{
	size_t place;

	tracker->strays[tracker->stray_count++] = id;
	if (tracker->stray_count < TRACKER_STRAYS)
		return;
	tracker->stray_count = 0;
	place = find_strays(tracker, id);
	if (place == TRACKER_NOWHERE)
		return;
	tracker->place = tracker->cursor = place + 1;
	tracker->ahead = 0;
}

void tracker_note(struct tracker *tracker, uint64_t id)
{
	const size_t place = find_place(tracker, id, tracker->place, 0);
	const size_t stretch = tracker->cursor - tracker->place;

	if (place == TRACKER_NOWHERE)
		return;
	if (place >= tracker->place && place < tracker->cursor) {
		while (tracker->place <= place)
			tracker->ahead -= cost_at(tracker, tracker->place++);
		tracker->stray_count = 0;
		return;
	}
	/* A worker that is a little behind the others is no sign that the job has gone back. */
	if (place >= tracker->cursor || tracker->place - place > MAX(stretch, CLOSE_MIN))
		note_stray(tracker, id);
}
