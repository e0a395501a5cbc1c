/*
 * Works out how far a job has got in an order, from a sample of the files that it opens.
 *
 * An open within the stretch that has been prepared moves the job's place up to it. An open
 * elsewhere may be a stray one, so it takes several in a row, close together, to move the place.
 */
#ifndef TOOLS_PREFETCH_TRACKER_H
#define TOOLS_PREFETCH_TRACKER_H

#include "tools/prefetch/read_order.h"

#define TRACKER_STRAYS 8
#define TRACKER_NOWHERE SIZE_MAX

struct tracker {
	const struct read_order *list;
	size_t place;	/* the next that the job will read */
	size_t cursor;	/* the next to prepare; never before `place` */
	uint64_t ahead; /* the cost of the files between the two */

	/* A hash table from id to places, each stored plus one. */
	uint32_t *heads, *chains;
	uint64_t strays[TRACKER_STRAYS]; /* ids */
	unsigned stray_count;
};

/* Release it either way. */
int tracker_init(struct tracker *tracker, const struct read_order *list);
void tracker_release(struct tracker *tracker);

/* Moves the cursor past one file. */
void tracker_advance(struct tracker *tracker);
/* The first place of that file between the job and the cursor, or TRACKER_NOWHERE. */
size_t tracker_find_ahead(const struct tracker *tracker, uint64_t id);
/* The job has opened that file. */
void tracker_note(struct tracker *tracker, uint64_t id);

#endif
