/*
 * Follows a job through a read order. Each time the engine asks for a transfer, the prefetcher
 * tells the tracker what the job has opened, and then prepares files from the tracker's cursor
 * until a whole window is ready. The sequence stores the files, and the window frees their space.
 */
#include "tools/prefetch/prefetcher.h"

#include <pthread.h>
#include <stdlib.h>

#include "cachestore/write/pack_writer.h"
#include "cachestore/write/write_lock.h"
#include "tools/util/array.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

/*
 * One call prepares at most this many files, so that the engine can tend its requests in between.
 */
#define FILES_PER_CALL_MAX 2048
#define TRACK_SECONDS (PREFETCHER_POLL_SECONDS / 2)
#define CHECK_SECONDS 0.1
/*
 * The prefetcher stops if no process uses the dataset for so long, before and after it sees a job.
 */
#define JOB_START_SECONDS 600
#define JOB_END_SECONDS 5

static void track_job(struct prefetcher *prefetcher, double now)
{
	const unsigned count = cs_recent_opens_read(&prefetcher->recent_opens, &prefetcher->stats);

	for (unsigned i = 0; i < count; i++)
		tracker_note(&prefetcher->tracker, prefetcher->recent_opens.fresh[i]);
	if (count > 0) {
		prefetcher->has_seen_job = true;
		prefetcher->active_at = now;
	}
	prefetcher->tracked_at = now;
}

/* Returns why the prefetcher should stop, or NULL if it should go on. */
static const char *reason_to_stop(struct prefetcher *prefetcher, double now)
{
	const struct prefetcher_options *options = &prefetcher->options;

	if (cs_activity_in_use(prefetcher->sequence.in.slots->dataset))
		prefetcher->active_at = now;
	if (cs_write_lock_is_awaited(options->write_lock, options->purpose))
		return "another command is waiting to change the dataset";
	if (prefetcher->has_seen_job && now > prefetcher->active_at + JOB_END_SECONDS)
		return "the job has ended";
	if (now > prefetcher->active_at + JOB_START_SECONDS)
		return "no job of this user has read the dataset in ten minutes";
	return NULL;
}

/* Returns TRANSFERS_ENOUGH if the prefetcher stops, 0 if it goes on, or an error. */
static int periodic_check(struct prefetcher *prefetcher, double now)
{
	const struct tracker *tracker = &prefetcher->tracker;
	const char *reason = reason_to_stop(prefetcher, now);
	int rc;

	prefetcher->checked_at = now;
	if (reason) {
		report("stopped following at file %zu of %zu: %s", tracker->job_position,
		       tracker->order->count, reason);
		return TRANSFERS_ENOUGH;
	}
	rc = sequence_drain(&prefetcher->sequence);
	return rc < 0 ? rc : 0;
}

/* These four are the window's struct cs_window_writer. They run under the sequence's lock. */

static int end_packs(void *arg, uint64_t pack_size)
{
	const struct prefetcher *prefetcher = arg;

	return ingest_end_packs(prefetcher->sequence.in.ingest, pack_size);
}

static bool is_writing(void *arg, uint32_t pack)
{
	const struct prefetcher *prefetcher = arg;

	return ingest_is_writing(prefetcher->sequence.in.ingest, pack);
}

static int drop_large(void *arg, uint64_t id)
{
	const struct prefetcher *prefetcher = arg;

	return ingest_drop_large(prefetcher->sequence.in.ingest, id);
}

static void note_dropped(void *arg, const uint64_t *ids, size_t count, uint64_t bytes)
{
	struct prefetcher *prefetcher = arg;
	const struct sequence_input *in = &prefetcher->sequence.in;

	for (size_t i = 0; i < count; i++) {
		const size_t position = tracker_find_ahead(&prefetcher->tracker, ids[i]);

		cs_id_set_assign(in->requested, ids[i], false);
		/*
		 * A file that the order repeats may be due again within the window. If the append
		 * fails, the file is not prefetched, and the job fetches it itself.
		 */
		if (position != TRACKER_NOWHERE)
			array_append(prefetcher->refetch, prefetcher->refetch_count, position);
	}
	ingest_note_dropped(in->ingest, count, bytes);
	readahead_drop_removed(prefetcher->readahead);
}

static int make_room(struct prefetcher *prefetcher, uint64_t cost)
{
	const struct tracker *tracker = &prefetcher->tracker;
	struct sequence *sequence = &prefetcher->sequence;
	int rc;

	pthread_mutex_lock(&sequence->lock);
	rc = cs_window_make_room(sequence->in.window, cost, tracker->job_position, tracker->cursor);
	pthread_mutex_unlock(&sequence->lock);
	return rc;
}

/*
 * Makes the file at a position ready. Returns 1 with a transfer, 0 if it needs none,
 * TRANSFERS_LATER if it must wait for space, or an error.
 */
static int prepare(struct prefetcher *prefetcher, size_t position, struct transfer **out)
{
	struct sequence *sequence = &prefetcher->sequence;
	const struct cs_entry entry = read_order_entry(sequence->in.order, position);
	const uint64_t cost = cs_file_cost(entry.size);
	int rc;

	if (!sequence_should_fetch(sequence, &entry)) {
		readahead_add(prefetcher->readahead, &entry);
		return 0;
	}
	if (cs_window_is_too_small_for(sequence->in.window, cost))
		return 0;
	rc = make_room(prefetcher, cost);
	if (rc == 0)
		rc = sequence_start_transfer(sequence, position, out);
	if (rc != INGEST_NO_ROOM)
		return rc;
	/* Space comes free as the job reads on. If it has caught up, waiting would not help. */
	return prefetcher->tracker.cost_ahead > 0 ? TRANSFERS_LATER : 0;
}

/* Prepares a file from the `refetch` list, unless the job has passed it. Returns as prepare(). */
static int prepare_again(struct prefetcher *prefetcher, struct transfer **out)
{
	const struct tracker *tracker = &prefetcher->tracker;
	const size_t i = prefetcher->refetch_count - 1;
	const size_t position = prefetcher->refetch[i];
	int rc = 0;

	if (position >= tracker->job_position && position < tracker->cursor)
		rc = prepare(prefetcher, position, out);
	if (rc == TRANSFERS_LATER)
		return rc;
	/* Making room may have added to the list, so this item need not be the last any more. */
	prefetcher->refetch_count--;
	prefetcher->refetch[i] = prefetcher->refetch[prefetcher->refetch_count];
	return rc;
}

/* Prepares the file at the cursor, unless the window is full. Returns as prepare(). */
static int prepare_next(struct prefetcher *prefetcher, struct transfer **out)
{
	struct tracker *tracker = &prefetcher->tracker;
	int rc;

	if (tracker->cost_ahead > 0 && tracker->cost_ahead >= prefetcher->sequence.in.window->size)
		return TRANSFERS_LATER;
	rc = prepare(prefetcher, tracker->cursor, out);
	if (rc == 0 || rc == 1)
		tracker_advance(tracker);
	return rc;
}

/* Prepares files until one needs a transfer. Returns as `next` in struct transfer_queue. */
static int prepare_some(struct prefetcher *prefetcher, struct transfer **out)
{
	const struct tracker *tracker = &prefetcher->tracker;

	for (int i = 0; i < FILES_PER_CALL_MAX; i++) {
		int rc;

		if (prefetcher->refetch_count > 0)
			rc = prepare_again(prefetcher, out);
		else if (tracker->cursor < tracker->order->count)
			rc = prepare_next(prefetcher, out);
		else
			return sequence_drain(&prefetcher->sequence);
		if (rc != 0)
			return rc;
	}
	return TRANSFERS_LATER;
}

static int next_transfer(struct transfer_queue *queue, struct transfer **out)
{
	struct prefetcher *prefetcher = (struct prefetcher *)queue;
	const double now = clock_now();
	int rc;

	if (now >= prefetcher->tracked_at + TRACK_SECONDS)
		track_job(prefetcher, now);
	if (now >= prefetcher->checked_at + CHECK_SECONDS) {
		rc = periodic_check(prefetcher, now);
		if (rc != 0)
			return rc;
	}
	rc = prepare_some(prefetcher, out);
	readahead_flush(prefetcher->readahead);
	return rc;
}

int prefetcher_init(struct prefetcher *prefetcher, struct sequence_input in,
		    struct prefetcher_options options)
{
	int rc;

	*prefetcher = (struct prefetcher){ .options = options };
	sequence_init(&prefetcher->sequence, in);
	prefetcher->sequence.queue.next = next_transfer;
	in.window->writer = (struct cs_window_writer){
		.end_packs = end_packs,
		.is_writing = is_writing,
		.drop_large = drop_large,
		.dropped = note_dropped,
		.arg = prefetcher,
	};

	rc = tracker_init(&prefetcher->tracker, in.order);
	if (rc == 0)
		rc = cs_access_stats_open(&prefetcher->stats, in.slots->dataset);
	if (rc != 0)
		return rc;
	/* The opens that are recorded already may be the last epoch's, so they are skipped. */
	cs_recent_opens_read(&prefetcher->recent_opens, &prefetcher->stats);
	prefetcher->readahead = readahead_open(in.slots, options.may_use_uring);
	prefetcher->active_at = clock_now();
	return 0;
}

void prefetcher_release(struct prefetcher *prefetcher)
{
	free(prefetcher->refetch);
	readahead_close(prefetcher->readahead);
	cs_access_stats_close(&prefetcher->stats);
	tracker_release(&prefetcher->tracker);
}
