#include "tools/order/tracker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/writer.h"

#define STRAYS_TO_MOVE 8
/* Workers read different batches, so opens are close if they lie within this share of the order. */
#define CLOSE_DIVISOR 32
#define CLOSE_MIN 16
/* An order may span epochs. One that has a file more often than this is followed only roughly. */
#define CHAIN_MAX 4096
#define NOWHERE SIZE_MAX

static uint32_t *head_of(const struct tracker *tracker, uint64_t id)
{
	return &tracker->heads[id % (tracker->list->count + 1)];
}

int tracker_init(struct tracker *tracker, const struct order_list *list)
{
	*tracker = (struct tracker){
		.list = list,
		.heads = calloc(list->count + 1, sizeof(*tracker->heads)),
		.chains = calloc(list->count + 1, sizeof(*tracker->chains)),
	};
	if (!tracker->heads || !tracker->chains)
		return -ENOMEM;
	for (size_t place = list->count; place-- > 0;) {
		uint32_t *head = head_of(tracker, order_list_entry(list, place).id);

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
	return cs_writer_cost(order_list_entry(tracker->list, place).size);
}

void tracker_advance(struct tracker *tracker)
{
	tracker->ahead += cost_at(tracker, tracker->cursor++);
}

static size_t distance(size_t a, size_t b)
{
	return a > b ? a - b : b - a;
}

/* Where the order has that file, nearest to the job. */
static size_t find_place(const struct tracker *tracker, uint64_t id)
{
	uint32_t link = *head_of(tracker, id);
	size_t best = NOWHERE;

	for (int steps = 0; link && steps < CHAIN_MAX; steps++, link = tracker->chains[link - 1])
		if (distance(link - 1, tracker->place) < distance(best, tracker->place) &&
		    order_list_entry(tracker->list, link - 1).id == id)
			best = link - 1;
	return best;
}

static void note_stray(struct tracker *tracker, size_t place)
{
	const size_t close = MAX(tracker->list->count / CLOSE_DIVISOR, CLOSE_MIN);

	tracker->strays = distance(place, tracker->stray_place) <= close ? tracker->strays + 1 : 1;
	tracker->stray_place = place;
	if (tracker->strays < STRAYS_TO_MOVE)
		return;
	tracker->place = tracker->cursor = place + 1;
	tracker->ahead = tracker->strays = 0;
}

void tracker_note(struct tracker *tracker, uint64_t id)
{
	const size_t place = find_place(tracker, id), stretch = tracker->cursor - tracker->place;

	if (place == NOWHERE)
		return;
	if (place >= tracker->place && place < tracker->cursor) {
		while (tracker->place <= place)
			tracker->ahead -= cost_at(tracker, tracker->place++);
		tracker->strays = 0;
		return;
	}
	/* A worker that is a little behind the others is no sign that the job has gone back. */
	if (place >= tracker->cursor || tracker->place - place > MAX(stretch, CLOSE_MIN))
		note_stray(tracker, place);
}
