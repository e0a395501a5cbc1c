/*
 * Tells how much of a dataset is cached, without a look at every name. A fill stores its count of
 * the missing files, and a writer keeps that count up to date as it goes.
 */
#ifndef CACHESTORE_SPACE_FILL_STATS_H
#define CACHESTORE_SPACE_FILL_STATS_H

#include "cachestore/host/base/space_format.h"
#include "cachestore/host/read/index.h"

struct cs_fill_stats {
	uint64_t missing_files, missing_bytes;
	uint64_t filled_at; /* nanoseconds since 1970, or 0 if no fill has ended */
};

/* Reads the stored count, or counts afresh if files were stored or lost without its knowledge. */
int cs_fill_stats_read(const struct cs_dataset *dataset, const struct cs_index *index,
		       struct cs_fill_stats *out);
/* Reads only `filled_at`, which never needs a fresh count. */
uint64_t cs_fill_stats_filled_at(const struct cs_dataset *dataset);
/*
 * Marks the stored count as out of date. Call it before emptying slots whose packs stay, since a
 * reader of the count could not notice that change.
 */
void cs_fill_stats_forget(const struct cs_dataset *dataset);
/* Returns whether there is a stored count that is damaged. */
bool cs_fill_stats_is_damaged(const struct cs_dataset *dataset);
/*
 * Stores a count. With `filled`, `filled_at` becomes the present time. The caller holds the
 * dataset's write lock, and has no pack writer open.
 */
int cs_fill_stats_write(const struct cs_dataset *dataset, const struct cs_index *index,
			uint64_t missing_files, uint64_t missing_bytes, bool filled);

/* Adds the outcome of a fill to the count that it has just stored. A failure only costs time. */
void cs_fill_outcome_write(const struct cs_dataset *dataset, struct cs_disk_fill_outcome outcome);
/* Returns whether there is such an outcome, and nothing has changed since. It never counts. */
bool cs_fill_outcome_read(const struct cs_dataset *dataset, const struct cs_index *index,
			  struct cs_fill_stats *count, struct cs_disk_fill_outcome *out);

/*
 * Keeps the stored count up to date for the holder of the write lock. These functions have no
 * errors, since a reader counts afresh if they fail.
 */
struct cs_running_stats {
	const struct cs_dataset *dataset;
	const struct cs_index *index;
	struct cs_fill_stats start;
	int fd; /* -1 if there was no valid count to start from */
};

void cs_running_stats_open(struct cs_running_stats *running, const struct cs_dataset *dataset,
			   const struct cs_index *index);
/* Records how much more is cached than at the start. The amounts may be negative. */
void cs_running_stats_set(struct cs_running_stats *running, int64_t files, int64_t bytes);
/* Records the final amounts. Call it once the pack writer is closed. */
void cs_running_stats_close(struct cs_running_stats *running, int64_t files, int64_t bytes);

#endif
