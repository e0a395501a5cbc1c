#include "tools/prefetch/prefetcher.h"

#include <pthread.h>
#include <stdlib.h>

#include "cachestore/write/pack_writer.h"
#include "cachestore/write/write_lock.h"
#include "tools/util/array.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

/* So many files at a time, so that the engine can see to its requests in between. */
#define STEPS_MAX 2048
#define REVIEW_SECONDS 0.1
/* How long no process may use the dataset: before the job has been seen, and after. */
#define START_SECONDS 600
#define GONE_SECONDS 5

static void look_at_job(struct prefetcher *follower, double now)
{
	const unsigned count = cs_recent_opens_read(&follower->trail, &follower->usage);

	for (unsigned i = 0; i < count; i++)
		tracker_note(&follower->tracker, follower->trail.fresh[i]);
	if (count > 0) {
		follower->has_seen_job = true;
		follower->active_at = now;
	}
	follower->looked_at = now;
}

static bool should_stop(struct prefetcher *follower, double now)
{
	const struct cs_quota *room = follower->sequence.ring.room;
	const char *why = NULL;

	follower->reviewed_at = now;
	if (cs_access_stats_any(room->dataset))
		follower->active_at = now;
	if (cs_write_lock_is_awaited(room->write_lock, follower->purpose))
		why = "another command is waiting to change the dataset";
	else if (now >
		 follower->active_at + (follower->has_seen_job ? GONE_SECONDS : START_SECONDS))
		why = follower->has_seen_job
			      ? "the job has ended"
			      : "no job of this user has read the dataset in ten minutes";
	if (why)
		report("stopped following at file %zu of %zu: %s", follower->tracker.place,
		       follower->tracker.list->count, why);
	return why;
}

/*
 * A file that the order repeats may be due again within the window. Without memory, it is a
 * miss.
 */
static void note_loss(uint64_t id, void *arg)
{
	struct prefetcher *follower = arg;
	const size_t place = tracker_find_ahead(&follower->tracker, id);

	if (place != TRACKER_NOWHERE)
		array_append(follower->lost, follower->lost_count, place);
}

/* Files are kept for good until only the ring's room is left. */
static int make_room(struct prefetcher *follower, int64_t cost)
{
	struct sequence *sequence = &follower->sequence;
	struct window *ring = &sequence->ring;
	int rc = 0;

	pthread_mutex_lock(&sequence->lock);
	if (!ring->turning &&
	    cs_quota_left(ring->room) - cost <
		    (follower->recycles ? (int64_t)window_size(follower->window) : 0))
		rc = window_start_turning(ring, follower->window);
	while (rc == 0 && cs_quota_left(ring->room) < cost &&
	       (rc = window_recycle(ring, follower->tracker.place, follower->tracker.cursor)) > 0) {
		readahead_drop_removed(follower->warmer);
		rc = 0;
	}
	pthread_mutex_unlock(&sequence->lock);
	return rc;
}

/* Returns as `next` in struct transfer_queue, but with 0 if the file at that place needs no order.
 */
static int prepare(struct prefetcher *follower, size_t place, struct transfer **out)
{
	struct sequence *sequence = &follower->sequence;
	const struct cs_entry entry = read_order_entry(sequence->list, place);
	const uint64_t cost = cs_file_cost(entry.size);
	int rc;

	if (!sequence_lacks(sequence, &entry)) {
		readahead_add(follower->warmer, &entry);
		return 0;
	}
	if (follower->recycles && cost > 2 * follower->window)
		return 0;
	rc = make_room(follower, (int64_t)cost) ?: sequence_order(sequence, place, out);
	if (rc != INGEST_NO_ROOM)
		return rc;
	/* The job frees room as it goes on. Once it is here, waiting would not help. */
	return follower->tracker.ahead > 0 ? TRANSFERS_LATER : 0;
}

static int prepare_lost(struct prefetcher *follower, struct transfer **out)
{
	const struct tracker *tracker = &follower->tracker;
	/* Making room may add to the list. */
	const size_t last = follower->lost_count - 1, place = follower->lost[last];
	const int rc = place >= tracker->place && place < tracker->cursor
			       ? prepare(follower, place, out)
			       : 0;

	if (rc != TRANSFERS_LATER)
		follower->lost[last] = follower->lost[--follower->lost_count];
	return rc;
}

static int prepare_next(struct prefetcher *follower, struct transfer **out)
{
	struct tracker *tracker = &follower->tracker;
	int rc;

	if (tracker->ahead > 0 && tracker->ahead >= follower->window)
		return TRANSFERS_LATER;
	rc = prepare(follower, tracker->cursor, out);
	if (rc == 0 || rc == 1)
		tracker_advance(tracker);
	return rc;
}

static int step(struct prefetcher *follower, struct transfer **out)
{
	const struct tracker *tracker = &follower->tracker;
	int rc = 0;

	for (int steps = 0; rc == 0 && steps < STEPS_MAX; steps++) {
		if (follower->lost_count > 0)
			rc = prepare_lost(follower, out);
		else if (tracker->cursor < tracker->list->count)
			rc = prepare_next(follower, out);
		else
			return sequence_drain(&follower->sequence);
	}
	return rc ?: TRANSFERS_LATER;
}

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct prefetcher *follower = (struct prefetcher *)orders;
	const double now = clock_now();
	int rc;

	if (now >= follower->looked_at + PREFETCHER_POLL_SECONDS / 2)
		look_at_job(follower, now);
	if (now >= follower->reviewed_at + REVIEW_SECONDS) {
		if (should_stop(follower, now))
			return TRANSFERS_ENOUGH;
		if ((rc = sequence_drain(&follower->sequence)) < 0)
			return rc;
	}
	rc = step(follower, out);
	readahead_flush(follower->warmer);
	return rc;
}

int prefetcher_init(struct prefetcher *follower)
{
	struct sequence *sequence = &follower->sequence;
	struct cs_slots *slots = sequence->ring.slots;
	int rc = tracker_init(&follower->tracker, sequence->list)
			 ?: cs_access_stats_open(&follower->usage, slots->dataset);

	/* What was opened before now may be the last epoch's. */
	cs_recent_opens_read(&follower->trail, &follower->usage);
	follower->warmer = readahead_open(slots, follower->may_use_uring);
	follower->active_at = clock_now();
	sequence->orders.next = next;
	sequence->ring.on_loss = note_loss;
	sequence->ring.arg = follower;
	return rc;
}

void prefetcher_release(struct prefetcher *follower)
{
	free(follower->lost);
	readahead_close(follower->warmer);
	cs_access_stats_close(&follower->usage);
	tracker_release(&follower->tracker);
}
