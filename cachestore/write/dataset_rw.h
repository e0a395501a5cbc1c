/*
 * A published dataset that is open for storing or evicting files. Its index stays as it is; see
 * cachestore/indexer/update.h for changing that. The caller holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_DATASET_RW_H
#define CACHESTORE_WRITE_DATASET_RW_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"

struct cs_dataset_rw {
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots; /* writable */
};

/*
 * Opens the dataset, and removes any unfinished files that a killed writer left in it. Returns 0 or
 * a negative errno. Close `rw` even after a failure.
 */
int cs_dataset_rw_open(struct cs_dataset_rw *rw, const struct cs_cache *cache, const char *name);
void cs_dataset_rw_close(struct cs_dataset_rw *rw);

#endif
