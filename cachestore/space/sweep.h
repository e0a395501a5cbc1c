/*
 * The state of one call that frees space in a dataset, and the steps that need no copying. Only
 * cachestore/space includes this header, and the rules of reclaim.h apply.
 */
#ifndef CACHESTORE_SPACE_SWEEP_H
#define CACHESTORE_SPACE_SWEEP_H

#include "cachestore/space/liveness.h"

struct cs_sweeper {
	struct cs_liveness liveness;
	const struct cs_quota *quota;
	uint64_t goal;	  /* the bytes to free */
	uint64_t freed;	  /* by the packs and large files that have been chosen so far */
	bool needs_sweep; /* files have been dropped since the last scan */
};

/* Scans the dataset, and removes whatever has nothing live in it. It needs no free space. */
int cs_sweep(struct cs_sweeper *sweeper);

/* Marks a pack to be removed with all of its files; see cs_rewrite_drop_chosen(). */
void cs_sweeper_choose_to_drop(struct cs_sweeper *sweeper, struct cs_liveness_pack *pack);
/* Removes a pack whose files have been moved or dropped, and their slots synced. */
int cs_sweeper_remove_pack(struct cs_sweeper *sweeper, struct cs_liveness_pack *pack);

#endif
