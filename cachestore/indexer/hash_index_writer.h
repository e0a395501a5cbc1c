/* Writes the hash table that follows the tree in an index. Private to cachestore/. */
#ifndef CACHESTORE_INDEXER_HASH_INDEX_WRITER_H
#define CACHESTORE_INDEXER_HASH_INDEX_WRITER_H

#include "cachestore/host/read/btree.h"

/*
 * Writes the table for a tree of that many names to `fd`, at `*end`, and moves that past it. The
 * sort spills to `scratch`.
 */
int cs_hash_index_write(const struct cs_btree *tree, uint64_t names, const char *scratch, int fd,
			uint64_t *end);

#endif
