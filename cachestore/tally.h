/*
 * How much of a dataset is cached, without a look at every name: a fill leaves its count behind,
 * with a fingerprint of the files that it counted.
 */
#ifndef CACHESTORE_TALLY_H
#define CACHESTORE_TALLY_H

#include "cachestore/index.h"

struct cs_tally {
	uint64_t missing_files, missing_bytes;
	uint64_t filled_at; /* nanoseconds since 1970, or 0 if no fill has ended */
};

/* Counts afresh if anything has been stored or lost since. */
int cs_tally_read(const struct cs_dataset *dataset, const struct cs_index *index,
		  struct cs_tally *out);
/* Just that field, which needs no count. */
uint64_t cs_tally_filled_at(const struct cs_dataset *dataset);
/* The caller holds the dataset's lease, and has no writer open. With `filled`, the time is now. */
int cs_tally_write(const struct cs_dataset *dataset, const struct cs_index *index,
		   uint64_t missing_files, uint64_t missing_bytes, bool filled);

#endif
