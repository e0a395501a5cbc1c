/*
 * The space that a fill recycles as it follows a job through a read order.
 *
 * Files are stored for good until only the window's space is left in the quota. From then on they
 * go into small packs, and each pack or large file is dropped when the job has passed all that is
 * in it and the space is needed again. A "position" is the number of a file in the read order.
 *
 * Errors:  0 or a negative errno.
 * Threads: calls must not overlap.
 */
#ifndef CACHESTORE_SPACE_WINDOW_H
#define CACHESTORE_SPACE_WINDOW_H

#include <sys/queue.h>

#include "cachestore/space/space.h"

/* The window's calls to whoever stores the files. */
struct cs_window_writer {
	/* Commits and ends the open packs. The next ones are to have that size. */
	int (*end_packs)(void *arg, uint64_t pack_size);
	/* Returns whether a pack may still grow, or has files that are not committed. */
	bool (*is_writing)(void *arg, uint32_t pack);
	/* Drops a large file, as cs_drop_large() does. */
	int (*drop_large)(void *arg, uint64_t id);
	/* These files, which have `bytes` in all, have been dropped. */
	void (*dropped)(void *arg, const uint64_t *ids, size_t count, uint64_t bytes);
	void *arg;
};

struct cs_window {
	uint64_t size;			/* how far to stay ahead of the job, as a cost */
	struct cs_window_writer writer; /* the caller sets this before it stores any file */

	/* The rest is private. */
	struct cs_slots *slots;
	struct cs_quota *quota;
	bool must_recycle; /* it was known from the start that the order does not fit */
	bool is_recycling;
	TAILQ_HEAD(cs_window_batches, cs_window_batch) batches; /* the oldest first */
};

/*
 * Chooses a size of at most `wanted_size`. If the order's missing files, which cost `missing_cost`,
 * do not fit the quota, this drops other files to make room for the window. So no pack writer may
 * be open. Close the window even if this fails.
 */
int cs_window_open(struct cs_window *window, struct cs_space *space, uint64_t wanted_size,
		   uint64_t missing_cost);
/* The files that are in the window stay cached. */
void cs_window_close(struct cs_window *window);

/* Returns whether a file of that cost is too large to be prefetched. */
bool cs_window_is_too_small_for(const struct cs_window *window, uint64_t cost);
/*
 * Drops files until `cost` is left in the quota, or no more may go. It keeps those for the
 * positions from `first` up to `end`, which are ready for the job and which it has yet to read.
 */
int cs_window_make_room(struct cs_window *window, uint64_t cost, size_t first, size_t end);
/*
 * Notes that the file for a position has been stored in `pack`, which may be CS_PACK_LARGE. Of its
 * bytes, `holes` have cost nothing.
 */
int cs_window_add(struct cs_window *window, const struct cs_entry *entry, uint32_t pack,
		  uint64_t holes, size_t position);

#endif
