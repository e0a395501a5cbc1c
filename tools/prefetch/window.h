/*
 * The space that a fill recycles as it follows a job: small packs and large files, each given up
 * once the job is past all that is in it. Threads: calls must not overlap.
 */
#ifndef TOOLS_PREFETCH_WINDOW_H
#define TOOLS_PREFETCH_WINDOW_H

#include <sys/queue.h>

#include "cachestore/util/id_set.h"
#include "tools/ingest/ingest.h"

struct window {
	struct cs_slots *slots;
	struct cs_quota *room;
	struct ingest *store;
	struct cs_id_set *ordered;		 /* a file that is given up leaves this set */
	void (*on_loss)(uint64_t id, void *arg); /* and then comes here */
	void *arg;

	bool turning; /* until then, what is stored is kept */
	uint64_t pack_size;
	TAILQ_HEAD(window_batches, window_batch) batches; /* oldest first */
};

/* The room that it needs, to hold that window ahead of the job and some of what is behind. */
uint64_t window_size(uint64_t window);

/* The first four fields are set, and the next two before it turns. */
void window_init(struct window *ring);
/* What it holds stays cached. */
void window_release(struct window *ring);

int window_start_turning(struct window *ring, uint64_t window);
/* A file has been stored, for that place in the order. */
int window_note(struct window *ring, const struct ingest_file *file, size_t place);
/* Gives up the oldest batch with nothing for the places from `first` up to `end`. 1 if it did. */
int window_recycle(struct window *ring, size_t first, size_t end);

#endif
