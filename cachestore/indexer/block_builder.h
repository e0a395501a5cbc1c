/*
 * Packs consecutive rows into the blocks of an index; see cachestore/host/base/format.h. Private to
 * cachestore/.
 */
#ifndef CACHESTORE_INDEXER_BLOCK_BUILDER_H
#define CACHESTORE_INDEXER_BLOCK_BUILDER_H

#include "cachestore/host/base/bytes.h"

struct cs_block_builder;

/* `page_size` is LMDB's, and `salt` the layer's. Returns NULL if there is no memory. */
struct cs_block_builder *cs_block_builder_open(size_t page_size, uint64_t salt);
/* Accepts NULL. */
void cs_block_builder_close(struct cs_block_builder *builder);

/*
 * Adds a row as a listing has it, or a removal if `value.data` is NULL. Keys must come in order.
 * Returns 1, or 0 if the block is full, which an empty one never is. -EBADMSG: the record is
 * malformed.
 */
int cs_block_builder_add(struct cs_block_builder *builder, struct cs_bytes key,
			 struct cs_bytes value);

/*
 * Returns the block, padded to fill its pages, and starts the next one. The bytes belong to the
 * builder, and are valid until the next call of this function.
 */
struct cs_bytes cs_block_builder_finish(struct cs_block_builder *builder, uint32_t number);

#endif
