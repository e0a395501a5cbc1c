/*
 * Adds two facts that the source cannot give to the listing of an in-place dataset: whether each
 * name is bulk or live, and which files the user's jobs have written. Private to cachestore/.
 *
 * A write need not change a file's size or times. A write through a mapping often does not, and
 * neither does a rename on FUSE. So a file whose dirty mark is about to expire counts as changed
 * whatever its attributes say, and is fetched again.
 */
#ifndef CACHESTORE_INDEXER_ANNOTATOR_H
#define CACHESTORE_INDEXER_ANNOTATOR_H

#include "cachestore/indexer/kinds.h"
#include "cachestore/indexer/merge.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct cs_annotator {
	struct cs_kinds *kinds;
	const struct cs_dirty_set *dirty;
	uint32_t ticket; /* from cs_dirty_set_begin_listing(); if 0, no mark is about to expire */

	bool dir_is_replaced; /* a job has replaced the current directory, or one above it */
	char record[CS_RECORD_MAX];
};

/*
 * Annotates a row, by setting its `is_rewritten` and giving it a new listed record. That record is
 * valid until the next call. Call this for every row of a merge, in order.
 */
int cs_annotator_apply(struct cs_annotator *annotator, struct cs_merge_row *row);

#endif
