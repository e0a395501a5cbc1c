/*
 * Looks for damage in the files that describe a dataset. The bytes of its cached files are the
 * caller's to check. Readers and writers may run throughout.
 */
#ifndef CACHESTORE_FSCK_FSCK_H
#define CACHESTORE_FSCK_FSCK_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"

struct cs_fsck {
	/*
	 * The caller holds the dataset's lease, and each damaged file is replaced, or else removed
	 * for the next fill to make again.
	 */
	bool repairs;
	/* Told of each, by its path in the cache. */
	void (*found)(struct cs_fsck *fsck, const char *path);

	bool needs_listing; /* set if that fill has to start afresh */
};

/* The cache's own file. -EPROTO: a newer Larder's, as far as can be told. */
int cs_fsck_cache(struct cs_fsck *fsck, const char *cache);

/* As cs_dataset_read(), from whichever copy is sound. */
int cs_fsck_dataset(struct cs_fsck *fsck, struct cs_dataset *dataset, const struct cs_cache *cache,
		    const char *name);

/*
 * Opens and pins the index, and reads all of it and of the dataset's other records. Returns 1 if it
 * is sound, and then the caller closes it and the descriptor *pin; 0 if it is not; or an error.
 */
int cs_fsck_records(struct cs_fsck *fsck, const struct cs_dataset *dataset, struct cs_index *index,
		    int *pin);

/* As cs_slots_map(), but returns 1 if the segment is sound, and 0 if it is not. */
int cs_fsck_segment(struct cs_fsck *fsck, struct cs_slots *slots, uint64_t id);
/* The first id of the segment after that of `id`. */
uint64_t cs_fsck_segment_end(uint64_t id);

#endif
