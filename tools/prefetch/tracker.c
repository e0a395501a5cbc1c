/*
 * Finds the job's position from the ids of the files that it opens. An order may span several
 * epochs, so one id may have many positions.
 */
#include "tools/prefetch/tracker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cachestore/write/pack_writer.h"

/*
 * A job's workers read different batches, so two opens count as close if no more lies between them
 * than has been prepared. That distance is kept between these fractions of the number of files, so
 * that random opens are seldom close.
 */
#define CLOSE_LEAST_DIVISOR 32
#define CLOSE_MOST_DIVISOR 8
#define CLOSE_MIN 16
/* A search ends after this many links. An order that repeats a file more is followed roughly. */
#define CHAIN_MAX 1024

static uint32_t *head_of(const struct tracker *tracker, uint64_t id)
{
	return &tracker->heads[id % (tracker->order->count + 1)];
}

int tracker_init(struct tracker *tracker, const struct read_order *order)
{
	*tracker = (struct tracker){
		.order = order,
		.heads = calloc(order->count + 1, sizeof(*tracker->heads)),
		.chains = calloc(order->count + 1, sizeof(*tracker->chains)),
	};
	if (!tracker->heads || !tracker->chains)
		return -ENOMEM;
	for (size_t link = order->count; link > 0; link--) {
		const size_t position = link - 1;
		uint32_t *head = head_of(tracker, read_order_entry(order, position).id);

		tracker->chains[position] = *head;
		*head = link;
	}
	return 0;
}

void tracker_release(struct tracker *tracker)
{
	free(tracker->heads);
	free(tracker->chains);
}

static uint64_t cost_at(const struct tracker *tracker, size_t position)
{
	return cs_file_cost(read_order_entry(tracker->order, position).size);
}

void tracker_advance(struct tracker *tracker)
{
	tracker->cost_ahead += cost_at(tracker, tracker->cursor);
	tracker->cursor++;
}

static size_t distance(size_t a, size_t b)
{
	return a > b ? a - b : b - a;
}

/* Returns the file's position that is nearest to `near` and not before `first`, if it has one. */
static size_t find_position(const struct tracker *tracker, uint64_t id, size_t near, size_t first)
{
	uint32_t link = *head_of(tracker, id);
	size_t best = TRACKER_NOWHERE;

	for (int steps = 0; link != 0 && steps < CHAIN_MAX; steps++) {
		const size_t position = link - 1;

		if (position >= first && distance(position, near) < distance(best, near) &&
		    read_order_entry(tracker->order, position).id == id)
			best = position;
		link = tracker->chains[position];
	}
	return best;
}

size_t tracker_find_ahead(const struct tracker *tracker, uint64_t id)
{
	const size_t job = tracker->job_position;
	const size_t position = find_position(tracker, id, job, job);

	return position < tracker->cursor ? position : TRACKER_NOWHERE;
}

/*
 * Returns how far the farthest stray is from a position. It stops early once that is over `most`.
 */
static size_t spread_at(const struct tracker *tracker, size_t position, size_t most)
{
	size_t spread = 0;

	for (int i = 0; i < TRACKER_STRAYS && spread <= most; i++) {
		const size_t found = find_position(tracker, tracker->strays[i], position, 0);

		spread = MAX(spread, distance(found, position));
	}
	return spread;
}

static size_t count_prepared(const struct tracker *tracker)
{
	return tracker->cursor - tracker->job_position;
}

static size_t close_distance(const struct tracker *tracker)
{
	const size_t files = tracker->order->distinct_files;
	const size_t least = MAX(files / CLOSE_LEAST_DIVISOR, CLOSE_MIN);
	const size_t wanted = MIN(count_prepared(tracker), files / CLOSE_MOST_DIVISOR);

	return MAX(least, wanted);
}

/*
 * Returns the position of the file `id` around which the strays lie closest, or TRACKER_NOWHERE if
 * they are close nowhere. Every epoch has these files, but only the job's epoch has them together.
 */
static size_t find_jump_target(const struct tracker *tracker, uint64_t id)
{
	const size_t job = tracker->job_position;
	size_t best = TRACKER_NOWHERE, best_spread = close_distance(tracker);
	size_t position = find_position(tracker, id, 0, 0);

	while (position != TRACKER_NOWHERE) {
		const size_t spread = spread_at(tracker, position, best_spread);
		const bool is_nearer = distance(position, job) < distance(best, job);

		if (spread < best_spread || (spread == best_spread && is_nearer)) {
			best_spread = spread;
			best = position;
		}
		position = find_position(tracker, id, position, position + 1);
	}
	return best;
}

static void note_stray(struct tracker *tracker, uint64_t id)
{
	size_t position;

	tracker->strays[tracker->stray_count++] = id;
	if (tracker->stray_count < TRACKER_STRAYS)
		return;
	tracker->stray_count = 0;
	position = find_jump_target(tracker, id);
	if (position == TRACKER_NOWHERE)
		return;
	tracker->job_position = position + 1;
	tracker->cursor = position + 1;
	tracker->cost_ahead = 0;
}

static void move_job_past(struct tracker *tracker, size_t position)
{
	for (; tracker->job_position <= position; tracker->job_position++)
		tracker->cost_ahead -= cost_at(tracker, tracker->job_position);
	tracker->stray_count = 0;
}

void tracker_note(struct tracker *tracker, uint64_t id)
{
	const size_t job = tracker->job_position;
	const size_t position = find_position(tracker, id, job, 0);
	/* A worker that is a little behind the others is no sign that the job has gone back. */
	const size_t lag_max = MAX(count_prepared(tracker), CLOSE_MIN);

	if (position == TRACKER_NOWHERE)
		return;
	if (position >= job && position < tracker->cursor)
		move_job_past(tracker, position);
	else if (position >= tracker->cursor || job - position > lag_max)
		note_stray(tracker, id);
}
