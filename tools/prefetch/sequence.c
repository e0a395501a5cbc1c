#include "tools/prefetch/sequence.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "cachestore/host/read/large.h"
#include "tools/ingest/missing.h"
#include "tools/util/clock.h"

/* A file that holds up this much, or for this long, loses its turn. */
#define HELD_MAX (256 << 20)
#define HELD_SECONDS 1.0

struct turn {
	struct missing_item item;
	size_t place;
	bool queued; /* large files stand alone, so need no turn */
	bool ended;
	char *data; /* if it came early */
	double held_at;
	TAILQ_ENTRY(turn) link;
};

/* These four need the lock. */

static int store_now(struct sequence *sequence, struct turn *turn, const char *data)
{
	struct ingest_file *file = &turn->item.file;

	return ingest_put(sequence->ring.store, file, 0, data, file->entry.size)
		       ?: window_note(&sequence->ring, file, turn->place);
}

/* How many turns there are up to the last that has been held too long. */
static size_t count_overdue(const struct sequence *sequence, double now)
{
	size_t count = 0, overdue = 0;

	if (sequence->held == 0 || now <= sequence->moved_at + HELD_SECONDS)
		return 0;
	for (struct turn *turn = TAILQ_FIRST(&sequence->turns); turn;
	     turn = TAILQ_NEXT(turn, link)) {
		count++;
		if (turn->data && now > turn->held_at + HELD_SECONDS)
			overdue = count;
	}
	return overdue;
}

static int flush(struct sequence *sequence)
{
	const double now = clock_now();
	const size_t overdue = count_overdue(sequence, now);
	size_t count = 0;
	int rc = 0;

	for (struct turn *turn = TAILQ_FIRST(&sequence->turns), *next; turn; turn = next) {
		if (count++ >= overdue && !turn->ended && sequence->held <= HELD_MAX)
			break;
		next = TAILQ_NEXT(turn, link);
		TAILQ_REMOVE(&sequence->turns, turn, link);
		turn->queued = false;
		sequence->moved_at = now;
		if (turn->data) {
			rc = rc ?: store_now(sequence, turn, turn->data);
			sequence->held -= turn->item.file.entry.size;
			free(turn->data);
			turn->data = NULL;
		}
		if (turn->ended)
			free(turn);
	}
	return rc;
}

static int hold(struct sequence *sequence, struct turn *turn, const char *data, size_t length)
{
	turn->data = malloc(length);
	if (!turn->data)
		return -ENOMEM;
	memcpy(turn->data, data, length);
	turn->held_at = clock_now();
	if (sequence->held == 0)
		sequence->moved_at = turn->held_at;
	sequence->held += length;
	return 0;
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	struct sequence *sequence = (struct sequence *)orders;
	struct turn *turn = (struct turn *)order;
	int rc;

	if (order->length >= CS_LARGE_MIN)
		return ingest_put(sequence->ring.store, &turn->item.file, at, data, length);
	pthread_mutex_lock(&sequence->lock);
	if (turn->queued && turn != TAILQ_FIRST(&sequence->turns))
		rc = hold(sequence, turn, data, length);
	else
		rc = store_now(sequence, turn, data);
	pthread_mutex_unlock(&sequence->lock);
	return rc;
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	struct sequence *sequence = (struct sequence *)orders;
	struct turn *turn = (struct turn *)order;
	int flushed, rc = ingest_end(sequence->ring.store, &turn->item.file, whole);

	pthread_mutex_lock(&sequence->lock);
	if (rc == 0 && whole && order->length >= CS_LARGE_MIN)
		rc = window_note(&sequence->ring, &turn->item.file, turn->place);
	turn->ended = true;
	if (!turn->queued)
		free(turn);
	flushed = flush(sequence);
	pthread_mutex_unlock(&sequence->lock);
	return rc ?: flushed;
}

/* A file that does not fit is passed over, since a smaller one may. */
static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct sequence *sequence = (struct sequence *)orders;
	int rc = 0;

	for (; (rc == 0 || rc == INGEST_NO_ROOM) && sequence->cursor < sequence->list->count;
	     sequence->cursor++) {
		const struct cs_entry entry = read_order_entry(sequence->list, sequence->cursor);

		rc = sequence_lacks(sequence, &entry)
			     ? sequence_order(sequence, sequence->cursor, out)
			     : 0;
	}
	return rc == 0 || rc == INGEST_NO_ROOM ? sequence_drain(sequence) : rc;
}

void sequence_init(struct sequence *sequence, const struct read_order *list, struct window ring)
{
	*sequence = (struct sequence){
		{ next, put, end }, list, .lock = PTHREAD_MUTEX_INITIALIZER, .ring = ring
	};
	window_init(&sequence->ring);
	TAILQ_INIT(&sequence->turns);
}

/* The engine has ended every order, so no turn is left. */
void sequence_release(struct sequence *sequence)
{
	window_release(&sequence->ring);
}

bool sequence_lacks(struct sequence *sequence, const struct cs_entry *entry)
{
	return read_order_can_fetch(sequence->ring.slots, entry) &&
	       !cs_id_set_has(sequence->ring.ordered, entry->id);
}

int sequence_order(struct sequence *sequence, size_t place, struct transfer **out)
{
	const struct read_order *list = sequence->list;
	struct missing_item *item;
	struct turn *turn;
	int rc = missing_item_open(&item, sizeof(*turn), list->index, list->positions[place],
				   sequence->ring.store);

	if (rc != 0)
		return rc;
	turn = (struct turn *)item;
	turn->place = place;
	turn->queued = item->order.length < CS_LARGE_MIN;

	pthread_mutex_lock(&sequence->lock);
	cs_id_set_assign(sequence->ring.ordered, item->file.entry.id, true);
	if (turn->queued)
		TAILQ_INSERT_TAIL(&sequence->turns, turn, link);
	pthread_mutex_unlock(&sequence->lock);
	*out = &item->order;
	return 1;
}

int sequence_drain(struct sequence *sequence)
{
	int rc;

	pthread_mutex_lock(&sequence->lock);
	rc = flush(sequence) ?: TAILQ_EMPTY(&sequence->turns) ? 0 : TRANSFERS_LATER;
	pthread_mutex_unlock(&sequence->lock);
	return rc;
}
