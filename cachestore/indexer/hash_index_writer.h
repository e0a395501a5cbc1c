/*
 * Writes the hash table that follows the tree in an index. cachestore/host/read/hash_index.h
 * describes the table. Private to cachestore/.
 */
#ifndef CACHESTORE_INDEXER_HASH_INDEX_WRITER_H
#define CACHESTORE_INDEXER_HASH_INDEX_WRITER_H

#include "cachestore/host/read/layer.h"

/*
 * Writes the table for a layer that has only its `tree` and `stored`, and sets `stored.buckets`.
 * The table goes to `fd` at the offset *end, and *end is moved past it. A sort may spill to the
 * directory `scratch`. Returns 0 or a negative errno.
 */
int cs_hash_index_write(struct cs_layer *layer, const char *scratch, int fd, uint64_t *end);

#endif
