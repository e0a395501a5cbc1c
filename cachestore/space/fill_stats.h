/*
 * How much of a dataset is cached, without a look at every name: a fill leaves its count behind,
 * with a fingerprint of the files that it counted, and a writer keeps that count running.
 */
#ifndef CACHESTORE_SPACE_FILL_STATS_H
#define CACHESTORE_SPACE_FILL_STATS_H

#include "cachestore/host/read/index.h"

struct cs_fill_stats {
	uint64_t missing_files, missing_bytes;
	uint64_t filled_at; /* nanoseconds since 1970, or 0 if no fill has ended */
};

/* Counts afresh if anything has been stored or lost that the count does not know of. */
int cs_fill_stats_read(const struct cs_dataset *dataset, const struct cs_index *index,
		       struct cs_fill_stats *out);
/* Just that field, which needs no count. */
uint64_t cs_fill_stats_filled_at(const struct cs_dataset *dataset);
/* Call before slots are emptied while their packs stay, which would leave the count looking true.
 */
void cs_fill_stats_forget(const struct cs_dataset *dataset);
/* Whether there is a stored count that is damaged. */
bool cs_fill_stats_is_damaged(const struct cs_dataset *dataset);
/* The caller holds the dataset's lease, and has no writer open. With `filled`, the time is now. */
int cs_fill_stats_write(const struct cs_dataset *dataset, const struct cs_index *index,
			uint64_t missing_files, uint64_t missing_bytes, bool filled);

/* A count that follows a writer, who holds the lease. It is only a help, so it has no errors. */
struct cs_running_stats {
	const struct cs_dataset *dataset;
	const struct cs_index *index;
	struct cs_fill_stats start;
	int fd; /* -1 if there was no sound count to start from */
};

void cs_running_stats_open(struct cs_running_stats *running, const struct cs_dataset *dataset,
			   const struct cs_index *index);
/* Says how much more is cached than when it was opened, which may be less than nothing. */
void cs_running_stats_set(struct cs_running_stats *running, int64_t files, int64_t bytes);
/* The same, once the writer is closed. */
void cs_running_stats_close(struct cs_running_stats *running, int64_t files, int64_t bytes);

#endif
