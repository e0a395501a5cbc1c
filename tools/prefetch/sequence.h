/*
 * Gives the engine transfers for the files of a read order, and stores the files in that order,
 * however they arrive. The job then reads each pack from its start to its end.
 */
#ifndef TOOLS_PREFETCH_SEQUENCE_H
#define TOOLS_PREFETCH_SEQUENCE_H

#include <sys/queue.h>

#include "cachestore/space/window.h"
#include "tools/ingest/ingest.h"
#include "tools/prefetch/read_order.h"
#include "tools/transfer/engine.h"

/* All of these must outlive the sequence. */
struct sequence_input {
	const struct read_order *order;
	struct cs_slots *slots;
	struct ingest *ingest;
	struct cs_id_set *requested; /* gains each file that is given to the engine */
	struct cs_window *window;    /* is told of each file that is stored; may be NULL */
};

struct sequence {
	struct transfer_queue queue;
	struct sequence_input in;
	size_t cursor; /* the next position that the queue will look at */

	pthread_mutex_t lock; /* guards the rest, the window, and changes to `requested` */
	TAILQ_HEAD(, sequence_item) line; /* the small files that are on their way, in order */
	size_t buffered;		  /* the bytes that wait for an earlier file */
	double moved_at;		  /* when the line last moved, or began to wait */
};

/*
 * Sets up a queue that goes through the order once. The prefetcher replaces its `next`. There is
 * nothing to release, since the engine ends every transfer.
 */
void sequence_init(struct sequence *sequence, struct sequence_input in);

/* Returns whether the file can be fetched, and is neither cached nor requested already. */
bool sequence_should_fetch(const struct sequence *sequence, const struct cs_entry *entry);
/* Returns 1 with a transfer for the file at that position, INGEST_NO_ROOM, or an error. */
int sequence_start_transfer(struct sequence *sequence, size_t position, struct transfer **out);
/*
 * Stores the files that have waited too long behind a slow one, so call it now and then. Returns
 * TRANSFERS_LATER while any file is still in line, 0 if none is, or an error.
 */
int sequence_drain(struct sequence *sequence);

#endif
