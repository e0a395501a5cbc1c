/*
 * Finds, and can repair, damage in the files that describe a cache and its datasets. Checking the
 * bytes of the cached files is left to the caller. Readers and writers may run meanwhile.
 *
 * Errors: a negative errno. Damage is reported through `found`, and is an error only where a
 * function says so.
 */
#ifndef CACHESTORE_FSCK_FSCK_H
#define CACHESTORE_FSCK_FSCK_H

#include "cachestore/host/read/index.h"
#include "cachestore/host/read/slots.h"

/* The caller sets the first two fields, and zeroes the last. */
struct cs_fsck {
	/*
	 * Whether to repair damage, for which the caller must hold the dataset's write lock. A
	 * damaged file is replaced if that is possible. Otherwise it is removed, and the next fill
	 * creates it again.
	 */
	bool repairs;
	/* This is called with the path of each damaged file. */
	void (*found)(struct cs_fsck *fsck, const char *path);

	/* This is set if the damage is such that the next fill has to build the dataset anew. */
	bool needs_rebuild;
};

/* Checks the `cache` file. -EPROTO: it seems to have been written by a newer Larder. */
int cs_fsck_cache(struct cs_fsck *fsck, const char *cache);

/*
 * Checks both copies of a dataset's definition, and reads one that is valid into `dataset`. If
 * neither is valid, it fails as cs_dataset_read() does.
 */
int cs_fsck_dataset(struct cs_fsck *fsck, struct cs_dataset *dataset, const struct cs_cache *cache,
		    const char *name);

/*
 * Checks the whole index, and the dataset's other metadata. Returns 1 if the index is valid, 0 if
 * it is damaged, or an error. After a 1 the index is open and pinned, and the caller closes both
 * `index` and the descriptor *pin.
 */
int cs_fsck_metadata(struct cs_fsck *fsck, const struct cs_dataset *dataset, struct cs_index *index,
		     int *pin);

/*
 * Checks and maps the segment that has the slot of `id`. Returns 1 if the segment is valid, 0 if it
 * is damaged, or an error.
 */
int cs_fsck_segment(struct cs_fsck *fsck, struct cs_slots *slots, uint64_t id);
/* Returns the first id of the segment after the one that has `id`. */
uint64_t cs_fsck_segment_end(uint64_t id);

#endif
