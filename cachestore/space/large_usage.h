/*
 * Tells how much disk space a dataset's large files take, with their tables and the partial ones,
 * without a look at each. Writers store the sum. It is believed only while it is sure to be true,
 * and otherwise the files are measured, so it cannot drift after a crash.
 */
#ifndef CACHESTORE_SPACE_LARGE_USAGE_H
#define CACHESTORE_SPACE_LARGE_USAGE_H

#include "cachestore/host/read/dataset.h"

/* Returns the sum over all drives, without the directories. It needs only the dataset's name. */
uint64_t cs_large_usage(const struct cs_dataset *dataset);
/* Returns a number that changes if any of those files comes or goes after the sum was stored. */
uint64_t cs_large_fingerprint(const struct cs_dataset *dataset);

/* The caller of the rest holds the write lock. If the sum cannot be stored, readers measure. */

/* Measures the files and stores the sum, unless the stored one can be believed. */
void cs_large_usage_refresh(const struct cs_dataset *dataset);
/* Does so in any case. */
void cs_large_usage_remeasure(const struct cs_dataset *dataset);
/* Discards the sum. Call it before a change to a file that its directory would not show. */
int cs_large_usage_forget(const struct cs_dataset *dataset);

/* Keeps the sum up to date while files grow. Calls must not overlap. It is closed when zeroed. */
struct cs_running_usage {
	const struct cs_dataset *dataset;
	int fd;
	uint64_t bytes;
};

/* No file may grow unless this has succeeded. It does nothing if `usage` is open already. */
int cs_running_usage_open(struct cs_running_usage *usage, const struct cs_dataset *dataset);
/* Records that some files took `before`, and now take `after`. These two accept a closed one. */
void cs_running_usage_change(struct cs_running_usage *usage, uint64_t before, uint64_t after);
void cs_running_usage_close(struct cs_running_usage *usage);

#endif
