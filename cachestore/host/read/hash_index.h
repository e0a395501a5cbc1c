/*
 * Shortcuts: a hash table after the index's pages, from a name straight to its item in the tree.
 * Private to cachestore/.
 *
 * A descent of the tree waits for memory at every level; a shortcut waits once. It is only a hint:
 * the item's key is compared, and the tree has the last word on any name that is not found.
 */
#ifndef CACHESTORE_HOST_READ_HASH_INDEX_H
#define CACHESTORE_HOST_READ_HASH_INDEX_H

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/index.h"

/* The hash of a name is the id that it would have as a directory, whose top bit says nothing. */
static inline uint64_t cs_hash_index_bucket(uint64_t hash, uint64_t buckets)
{
	return (unsigned __int128)(hash << 1) * buckets >> 64;
}

/* `offset` is as from cs_btree_offset(). */
static inline uint64_t cs_hash_index_make(uint64_t hash, uint64_t offset)
{
	return hash << CS_HASH_INDEX_OFFSET_BITS | offset / 2;
}

static inline bool cs_hash_index_may_be(uint64_t cell_value, uint64_t hash)
{
	return (cell_value ^ cs_hash_index_make(hash, 0)) >> CS_HASH_INDEX_OFFSET_BITS == 0;
}

static inline uint64_t cs_hash_index_offset(uint64_t cell_value)
{
	return 2 * (cell_value & ((UINT64_C(1) << CS_HASH_INDEX_OFFSET_BITS) - 1));
}

#endif
