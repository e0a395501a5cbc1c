/*
 * A dataset opened for change, by the holder of its lease.
 *
 * A new dataset is built aside, and appears in the cache together with its first index. So is the
 * replacement of one that is too damaged to go on with.
 */
#ifndef CACHESTORE_INDEXER_UPDATE_H
#define CACHESTORE_INDEXER_UPDATE_H

#include "cachestore/indexer/listing.h"

struct cs_update {
	const struct cs_cache *cache;
	const char *prefix;
	struct cs_dataset dataset;
	struct cs_index index; /* unless `staged` */
	bool staged;	       /* nothing is published yet */
	bool replacing;	       /* and another dataset is in its place */
};

/*
 * Clears away what an interrupted update left. Its arguments must outlive it. Close it
 * regardless.
 */
int cs_update_open(struct cs_update *update, const struct cs_cache *cache, const char *prefix);
/* Stages a new dataset, which will replace the published one and keep nothing of it. */
int cs_update_start_afresh(struct cs_update *update);
/* Discards a dataset that is still staged. Accepts a zeroed update. */
void cs_update_close(struct cs_update *update);

/* The published index, or NULL. */
const struct cs_index *cs_update_index(const struct cs_update *update);

/*
 * Publishes `listing`, unless that is NULL, and `definition`, then tells readers.
 * -EADDRINUSE: a dataset with an overlapping prefix appeared meanwhile.
 */
int cs_update_publish(struct cs_update *update, struct cs_listing *listing,
		      const struct cs_definition *definition);

/* Returns 1, with its prefix in `other`, if a dataset lies above or below `prefix`. */
int cs_update_find_overlap(const struct cs_cache *cache, const char *prefix, char other[PATH_MAX]);

#endif
