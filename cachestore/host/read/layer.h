/*
 * A layer: one file of an index. Most indexes are a single layer. The others are a delta, which has
 * the rows that refills have changed, over a base that has the rest. Private to cachestore/.
 *
 * Every answer is checked, including that a key is absent or that a row is the next one. LMDB's own
 * pages have no checksum, so they only ever point to a block, which then proves which one it is.
 *
 * Errors: -EBADMSG if the layer is damaged. Nothing here makes a system call.
 */
#ifndef CACHESTORE_HOST_READ_LAYER_H
#define CACHESTORE_HOST_READ_LAYER_H

#include "cachestore/host/read/block.h"
#include "cachestore/host/read/btree.h"
#include "cachestore/host/read/hash_index.h"

/* The table has at least this many lines, so that reads past the last block stay in the file. */
#define CS_LAYER_LINES_MIN (CS_BLOCK_OVERREAD / sizeof(struct cs_disk_hash_line))

struct cs_layer {
	struct cs_btree tree; /* its `map` is the start of the file */
	size_t length;	      /* of the file, or 0 if there is no such layer */
	uint64_t snapshot_id;
	/* The rest are not set in version 1. */
	const struct cs_disk_hash_line *lines;
	uint64_t line_count;
	struct cs_hash_shape shape;
	struct cs_disk_layer stored;
};

/* Finishes a layer whose first three fields are set. */
int cs_layer_init(struct cs_layer *layer, const struct cs_disk_layer *stored);

/* Each of these returns 1 with a row in `row`, 0 if there is none, or an error. */

/* Finds exactly that key. `hash` is its cs_child_id(). */
int cs_layer_find(struct cs_block_row *row, const struct cs_layer *layer, uint64_t dir,
		  struct cs_bytes name, uint64_t hash);
/* Goes to the first row whose key is not less than that one. */
int cs_layer_seek(struct cs_block_row *row, const struct cs_layer *layer, uint64_t dir,
		  struct cs_bytes name);
int cs_layer_first(struct cs_block_row *row, const struct cs_layer *layer);
int cs_layer_next(struct cs_block_row *row, const struct cs_layer *layer);
/* Goes to the row at an offset in the file. It fails if none starts there. */
int cs_layer_row_at(struct cs_block_row *row, const struct cs_layer *layer, uint64_t offset);

/* Returns a row's offset from `map`, which is the start of its layer or comes before that. */
static inline uint64_t cs_layer_offset(const struct cs_block_row *row, const char *map)
{
	return (const char *)row->block - map + row->start;
}

#endif
