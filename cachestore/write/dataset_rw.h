/* A published dataset, opened by the holder of its lease to add bytes or to take them away. */
#ifndef CACHESTORE_WRITE_DATASET_RW_H
#define CACHESTORE_WRITE_DATASET_RW_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"

struct cs_dataset_rw {
	struct cs_dataset dataset;
	struct cs_index index;
	struct cs_slots slots; /* writable */
};

/* Clears away the drafts of a writer that was killed. Close it regardless. */
int cs_dataset_rw_open(struct cs_dataset_rw *rw, const struct cs_cache *cache, const char *name);
void cs_dataset_rw_close(struct cs_dataset_rw *rw);

#endif
