/*
 * Writes an index as a delta: only the rows in which it differs from the previous index's base. So
 * a delta replaces the one before it, and a reader never has more than two layers. Private to
 * cachestore/.
 *
 * Errors: 0 or a negative errno. CS_DELTA_REFUSED says to write the index whole instead.
 */
#ifndef CACHESTORE_INDEXER_DELTA_H
#define CACHESTORE_INDEXER_DELTA_H

#include <errno.h>

#include "cachestore/indexer/layer_writer.h"
#include "cachestore/read/index_rows.h"

#define CS_DELTA_REFUSED (-ECANCELED)

struct cs_delta {
	struct cs_layer_writer *writer;
	uint64_t rows_max;
	bool may_remove;
	struct cs_index base; /* borrows the previous index's mapping */
	struct cs_index_rows base_rows;
	int base_rc; /* 1 while `base_rows` has a row, 0 at its end, or an error */
};

/* Returns whether the index that follows `old`, which may be NULL, should be tried as a delta. */
bool cs_delta_is_worthwhile(const struct cs_index *old);

/* Starts a delta in a writer that has no rows. `old` must stay open until it is finished. */
void cs_delta_begin(struct cs_delta *delta, struct cs_layer_writer *writer,
		    const struct cs_index *old);
/* Takes the next row of the new index. It needs them all, changed or not. */
int cs_delta_put(struct cs_delta *delta, struct cs_bytes key, struct cs_bytes value);
/* Call this after the last row, and before the writer is finished. */
int cs_delta_end(struct cs_delta *delta);

#endif
