/*
 * Writes the hash table that follows the tree in an index. cachestore/host/read/hash_index.h
 * describes the table. Private to cachestore/.
 */
#ifndef CACHESTORE_INDEXER_HASH_INDEX_WRITER_H
#define CACHESTORE_INDEXER_HASH_INDEX_WRITER_H

#include "cachestore/host/read/btree.h"

/*
 * Writes the table for a tree that has `name_count` names. The table goes to `fd` at the offset
 * *end, and *end is moved past it. A sort may spill to the directory `scratch`. Returns 0 or a
 * negative errno.
 */
int cs_hash_index_write(const struct cs_btree *tree, uint64_t name_count, const char *scratch,
			int fd, uint64_t *end);

#endif
