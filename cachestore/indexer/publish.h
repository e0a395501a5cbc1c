/* Writes a listing as a dataset's next index. Private to cachestore/. */
#ifndef CACHESTORE_INDEXER_PUBLISH_H
#define CACHESTORE_INDEXER_PUBLISH_H

#include "cachestore/indexer/merge.h"

/*
 * Writes the new index and renames it over the published one, so readers see one or the other.
 * `listing_bytes` is the total size of the listing's keys and values. The caller holds the
 * dataset's write lock.
 */
int cs_publish_index(const struct cs_merge_input *input, uint64_t listing_bytes,
		     const struct cs_dataset *dataset);
/* The same, for a whole copy of `old` in the current version. The caller has verified `old`. */
int cs_publish_copy(const struct cs_index *old, const struct cs_dataset *dataset);

#endif
