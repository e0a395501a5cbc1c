/* Walks a sorted listing beside the index before it. Private to cachestore/. */
#ifndef CACHESTORE_INDEXER_MERGE_H
#define CACHESTORE_INDEXER_MERGE_H

#include "cachestore/host/base/key.h"
#include "cachestore/indexer/listing.h"
#include "cachestore/util/sorter.h"

/* One key, from either side or both. A value's `data` is NULL on a side that lacks the key. */
struct cs_merge_row {
	struct cs_bytes key, listed, indexed;
	bool is_rewritten; /* it is a new version, however like the indexed one it looks */
};

/* All but the listing may be NULL. */
struct cs_merge_input {
	struct cs_sorter *listing;
	const struct cs_index *old;
	struct cs_annotator *annotator;
	struct cs_clashes *clashes;
};

/* Calls `visit` for each distinct key in order, until it fails. */
int cs_merge(const struct cs_merge_input *input,
	     int (*visit)(const struct cs_merge_row *row, void *arg), void *arg);

#endif
