/*
 * Orders for the files of an order list, whose bytes are stored in the list's order, whichever way
 * they arrive.
 */
#ifndef TOOLS_PREFETCH_SEQUENCE_H
#define TOOLS_PREFETCH_SEQUENCE_H

#include "tools/prefetch/read_order.h"
#include "tools/prefetch/window.h"
#include "tools/transfer/engine.h"

struct sequence {
	struct transfer_queue orders;
	const struct read_order *list;
	size_t cursor;

	pthread_mutex_t lock; /* guards the rest */
	struct window ring;   /* has the store, and the set of files that have been ordered */
	TAILQ_HEAD(, turn) turns;
	size_t held; /* bytes that wait for an earlier file's */
	double moved_at;
};

/* Its `orders` go through the list once. A follower replaces their `next`. */
void sequence_init(struct sequence *sequence, const struct read_order *list, struct window ring);
void sequence_release(struct sequence *sequence);

/* Whether the file is one to order. */
bool sequence_lacks(struct sequence *sequence, const struct cs_entry *entry);
/* Returns 1 with an order for the file at that place, INGEST_NO_ROOM, or an error. */
int sequence_order(struct sequence *sequence, size_t place, struct transfer **out);
/*
 * Stores what has waited too long for a file that is slow to come, so call it now and then.
 * Returns TRANSFERS_LATER while any file still has a turn.
 */
int sequence_drain(struct sequence *sequence);

#endif
