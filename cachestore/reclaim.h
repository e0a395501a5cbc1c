/*
 * Brings a dataset's slots and packs into line with its index: forgets what is damaged, and returns
 * the space of what is no longer listed. Readers may run throughout.
 *
 * The caller holds the dataset's lease, and has no writer open.
 */
#ifndef CACHESTORE_RECLAIM_H
#define CACHESTORE_RECLAIM_H

#include "cachestore/index.h"
#include "cachestore/slots.h"

struct cs_survey {
	uint64_t missing_files, missing_bytes; /* what is left to fetch */
	uint64_t lost_files;		       /* of those, how many had been cached */
	bool disturbed; /* a file was removed or replaced, so readers should be told */
	bool cramped;	/* the disk had no room to rewrite the packs that hold waste */
};

/* `slots` is writable. On success every listed id has been provided in it. */
int cs_reclaim(const struct cs_index *index, struct cs_slots *slots, struct cs_survey *out);

#endif
