/*
 * Writes one file of an index in the dataset's scratch directory, from rows in the order of their
 * keys; see cachestore/host/read/layer.h. Private to cachestore/.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_INDEXER_LAYER_WRITER_H
#define CACHESTORE_INDEXER_LAYER_WRITER_H

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/dataset.h"
#include "cachestore/indexer/block_builder.h"
#include "cachestore/indexer/lmdb_builder.h"

struct cs_layer_writer {
	const struct cs_dataset *dataset;
	struct cs_lmdb_builder lmdb; /* its `path` is that of the file */
	struct cs_block_builder *blocks;
	/* The caller sets what describes the listing in the trailer, and what concerns a base. */
	struct cs_disk_tail tail;
};

/*
 * `bytes` is roughly the most that the keys and values will add up to. Close the writer even after
 * a failure.
 */
int cs_layer_writer_open(struct cs_layer_writer *writer, const struct cs_dataset *dataset,
			 uint64_t generation, uint64_t bytes);
/* Also removes the file, unless the caller has renamed it. Accepts a zeroed or closed writer. */
void cs_layer_writer_close(struct cs_layer_writer *writer);

/* Adds a row as a listing has it, or a removal if `value.data` is NULL. */
int cs_layer_writer_put(struct cs_layer_writer *writer, struct cs_bytes key, struct cs_bytes value);
/* Completes and syncs a file that has a row, and gives it the mode that `destination` needs. */
int cs_layer_writer_finish(struct cs_layer_writer *writer, const char *destination);

#endif
