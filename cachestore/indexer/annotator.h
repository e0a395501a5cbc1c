/*
 * Adds to the listing of a dataset in place what the source cannot tell: the kind of each name, and
 * which files the user's jobs have written. Private to cachestore/.
 *
 * A write need not change a file's size or times: one through a mapping often does not, nor a
 * rename on FUSE. So a file whose mark is about to expire counts as changed, and is fetched again.
 */
#ifndef CACHESTORE_INDEXER_ANNOTATOR_H
#define CACHESTORE_INDEXER_ANNOTATOR_H

#include "cachestore/indexer/kinds.h"
#include "cachestore/indexer/merge.h"

struct cs_annotator {
	struct cs_kinds *kinds;
	const struct cs_dirty_set *dirty;
	uint32_t ticket;
	bool dir_is_replaced; /* the directory whose names these are, or one above it */
	char record[CS_RECORD_MAX];
};

/* Takes each row of a merge in turn. What it puts in one lasts until the next call. */
int cs_annotator_apply(struct cs_annotator *annotator, struct cs_merge_row *row);

#endif
