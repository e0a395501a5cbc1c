/*
 * An update: one change to a dataset's index or definition. The caller holds its write lock.
 *
 * A new dataset is staged: it is built in the cache's `staging` directory, and appears to readers
 * only when it is complete, with its first index. The same goes for the replacement of a dataset
 * that is too damaged to keep.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_INDEXER_UPDATE_H
#define CACHESTORE_INDEXER_UPDATE_H

#include "cachestore/indexer/listing.h"

struct cs_update {
	const struct cs_cache *cache;
	const char *prefix;
	struct cs_dataset dataset;
	struct cs_index index; /* the published index; open only if the dataset is not staged */
	bool staged;	       /* `dataset` is new, and readers cannot see it yet */
	bool replacing;	       /* the staged dataset will replace one that has the same prefix */
};

/*
 * Opens the dataset at `prefix`, or stages a new one if that is missing or too damaged. It also
 * removes what an interrupted update left behind. `cache` and `prefix` must outlive the update.
 * Close the update even after a failure.
 */
int cs_update_open(struct cs_update *update, const struct cs_cache *cache, const char *prefix);
/*
 * The same, but it does not read the whole index, unless that has to be converted. Damage then
 * shows as -EBADMSG from whatever reads that part.
 */
int cs_update_open_unverified(struct cs_update *update, const struct cs_cache *cache,
			      const char *prefix);
/* Stages a new dataset, which will replace the published one and keep nothing of it. */
int cs_update_start_afresh(struct cs_update *update);
/* Closes the index, and removes the dataset if it is still staged. Accepts a zeroed update. */
void cs_update_close(struct cs_update *update);

/* Returns the published index, or NULL while the dataset is staged. */
const struct cs_index *cs_update_index(const struct cs_update *update);

/*
 * Publishes `definition` and, unless it is NULL, `listing`. Either way, a dataset and an index of
 * an earlier version are converted, but without a listing only if the disk has room. It then
 * announces the change to readers. If it lets a new group in, it removes the mirror.
 * -EADDRINUSE: a dataset with an overlapping prefix has appeared since the update was opened.
 */
int cs_update_publish(struct cs_update *update, struct cs_listing *listing,
		      const struct cs_definition *definition);

/*
 * Looks for a dataset whose prefix lies above or below `prefix`. Returns 1 with that dataset's
 * prefix in `other`, 0 if there is none, or an error.
 */
int cs_update_find_overlap(const struct cs_cache *cache, const char *prefix, char other[PATH_MAX]);

#endif
