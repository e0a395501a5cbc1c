/*
 * The names of a listing that an index already has, with the same record. Such a name is only noted
 * in memory, and its rows are read back from the index. So a refill has to sort, and perhaps to
 * spill, only what has changed. Private to cachestore/.
 *
 * A file is noted by a bit for its id, and a directory by its id in a table of bounded size. The
 * root, shards and further hard links are never noted.
 *
 * Threads: calls on one set must not overlap.
 */
#ifndef CACHESTORE_INDEXER_UNCHANGED_H
#define CACHESTORE_INDEXER_UNCHANGED_H

#include "cachestore/read/index_rows.h"

struct cs_unchanged;

/*
 * Makes an empty set, which reads all of `index` once. The index must stay open while the set is
 * used. Returns NULL if there is no memory, or the index is damaged.
 */
struct cs_unchanged *cs_unchanged_open(const struct cs_index *index);
/* Accepts NULL. */
void cs_unchanged_close(struct cs_unchanged *unchanged);

/*
 * Notes a name if it can, and returns whether it did. Otherwise the caller must keep the name
 * itself. `entry` is as a listing has it, and `path` is from the root. To note a directory is to
 * note its header too.
 */
bool cs_unchanged_note(struct cs_unchanged *unchanged, struct cs_bytes key, const char *path,
		       const struct cs_entry *entry);
/* Returns the total size of the noted rows' keys and values. Accepts NULL. */
uint64_t cs_unchanged_bytes(const struct cs_unchanged *unchanged);

/* Reads the noted rows as they were listed, once each, in the order of their keys. */
struct cs_unchanged_rows {
	struct cs_bytes key, value; /* valid until the next call */

	const struct cs_unchanged *unchanged;
	struct cs_scan scan;
	uint64_t checksum; /* of the rows so far */
	char key_buffer[CS_KEY_MAX];
	char record[CS_RECORD_MAX];
};

/*
 * Each of these returns 1 with a row in `rows`, 0 at the end, or an error. -EBADMSG: the index has
 * been damaged since the names were noted, and the rows so far must not be used.
 */

/* `unchanged` may be NULL, which has no rows. */
int cs_unchanged_rows_first(struct cs_unchanged_rows *rows, const struct cs_unchanged *unchanged);
int cs_unchanged_rows_next(struct cs_unchanged_rows *rows);

#endif
