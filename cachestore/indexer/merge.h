/*
 * Walks a sorted listing and the previous index side by side, in the order of their keys. Every use
 * of a finished listing is such a walk. Private to cachestore/.
 */
#ifndef CACHESTORE_INDEXER_MERGE_H
#define CACHESTORE_INDEXER_MERGE_H

#include "cachestore/host/base/key.h"
#include "cachestore/indexer/listing.h"
#include "cachestore/indexer/unchanged.h"
#include "cachestore/util/sorter.h"

/* What a row's key stands for; see cachestore/host/base/key.h. */
enum cs_row_type {
	CS_ROW_ROOT,	   /* the root directory's record */
	CS_ROW_SHARD,	   /* a shard's record */
	CS_ROW_DIR_HEADER, /* a directory's path; the rows of the names in it come next */
	CS_ROW_NAME,	   /* the record of a name in a directory */
};

/* One key, with its value on each side. A value's `data` is NULL if that side lacks the key. */
struct cs_merge_row {
	enum cs_row_type type;
	struct cs_bytes key;
	struct cs_bytes listed, indexed;
	bool is_rewritten; /* the file counts as a new version, even if both records agree */
};

/* Every field but `listing` may be NULL. */
struct cs_merge_input {
	struct cs_sorter *listing;
	const struct cs_unchanged *unchanged; /* the listing's names that are not in the sorter */
	const struct cs_index *old;
	struct cs_annotator *annotator; /* may change each row before it is visited */
	struct cs_clashes *clashes;
};

/*
 * Calls `visit` once for each key on either side, and stops if that returns an error. A row is
 * valid only during the call. If the listing has several entries for a key, the row has the one
 * that wins by the rules of cs_listing_add().
 *
 * -ENOTUNIQ: two directories of the listing have the same id.
 * -EBADMSG: an index is damaged, and the rows that were visited must not be used.
 */
int cs_merge(const struct cs_merge_input *input,
	     int (*visit)(const struct cs_merge_row *row, void *arg), void *arg);

/*
 * Splits the first name off a directory's path, as a header row has it, and leaves the rest in
 * `path`. Returns false if the path is empty.
 */
bool cs_dir_path_next(struct cs_bytes *path, struct cs_bytes *name);

#endif
