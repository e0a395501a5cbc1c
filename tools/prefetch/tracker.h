/*
 * Works out how far a job has got in a read order, from a sample of the files that it opens.
 *
 * The files between the job's position and the cursor have been prepared for it. An open of one of
 * those moves the job's position past it. An open elsewhere is a stray. It takes several strays in
 * a row, close together in the order, to show that the job has jumped there.
 */
#ifndef TOOLS_PREFETCH_TRACKER_H
#define TOOLS_PREFETCH_TRACKER_H

#include "tools/prefetch/read_order.h"

#define TRACKER_STRAYS 8 /* in a row, to show a jump */
#define TRACKER_NOWHERE SIZE_MAX

struct tracker {
	const struct read_order *order;
	size_t job_position; /* the next that the job will read */
	size_t cursor;	     /* the next to prepare; never before `job_position` */
	uint64_t cost_ahead; /* of the files between the two */

	/*
	 * A chained hash table from ids to positions, in rising order. `heads` is indexed by hash
	 * and `chains` by position. Each link is a position plus one, and 0 ends a chain.
	 */
	uint32_t *heads, *chains;
	uint64_t strays[TRACKER_STRAYS]; /* ids */
	unsigned stray_count;
};

/* The order must outlive the tracker. Release the tracker even if this fails. */
int tracker_init(struct tracker *tracker, const struct read_order *order);
void tracker_release(struct tracker *tracker);

/* Moves the cursor past one file. */
void tracker_advance(struct tracker *tracker);
/* Returns a file's first position between the job and the cursor, or TRACKER_NOWHERE. */
size_t tracker_find_ahead(const struct tracker *tracker, uint64_t id);
/* Notes that the job has opened a file. */
void tracker_note(struct tracker *tracker, uint64_t id);

#endif
