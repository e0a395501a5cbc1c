/*
 * Reads an index as rows, in the order of their keys. A row has the form that it has in a listing,
 * however the index stores it: a key from cachestore/host/base/key.h, and a value that is a record
 * or, for a directory's header, its path.
 *
 * Lifetime: the key and the value are valid until the next call.
 */
#ifndef CACHESTORE_READ_INDEX_ROWS_H
#define CACHESTORE_READ_INDEX_ROWS_H

#include "cachestore/host/base/key.h"
#include "cachestore/host/read/index.h"

struct cs_index_rows {
	struct cs_bytes key, value;
	struct cs_scan scan;
	char key_buffer[CS_KEY_MAX];
	char record[CS_RECORD_MAX];
};

/* Each of these returns 1 with a row in `rows`, 0 at the end, or an error. */

/* Goes to the first row whose key is not less than `key`. */
int cs_index_rows_seek(struct cs_index_rows *rows, const struct cs_index *index,
		       struct cs_bytes key);
int cs_index_rows_next(struct cs_index_rows *rows);

#endif
