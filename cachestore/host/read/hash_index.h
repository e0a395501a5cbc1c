/*
 * The hash index: a hash table after the index's pages, which leads from a name straight to its
 * item in the tree. base/format.h describes its cells. Private to cachestore/.
 *
 * A descent of the tree waits for memory at every level, and this table waits once. It is only a
 * hint. A reader compares the item's key, and searches the tree for any name that it does not find.
 */
#ifndef CACHESTORE_HOST_READ_HASH_INDEX_H
#define CACHESTORE_HOST_READ_HASH_INDEX_H

#include "cachestore/host/base/format.h"
#include "cachestore/host/read/index.h"

/*
 * Returns the first cell in which to look for a name. A name's hash is its cs_child_id(), whose top
 * bit is always set. So that bit is dropped, and the rest is scaled to the number of buckets.
 */
static inline uint64_t cs_hash_index_bucket(uint64_t hash, uint64_t buckets)
{
	return (unsigned __int128)(hash << 1) * buckets >> 64;
}

/*
 * Returns the value of a name's cell. `offset` is from cs_btree_offset(). LMDB puts every item at
 * an even offset, so the cell stores half of it, which saves a bit.
 */
static inline uint64_t cs_hash_index_make(uint64_t hash, uint64_t offset)
{
	return hash << CS_HASH_INDEX_OFFSET_BITS | offset / 2;
}

/* Whether a cell has the same low bits of the hash, so that it is worth comparing the key. */
static inline bool cs_hash_index_may_be(uint64_t cell_value, uint64_t hash)
{
	return (cell_value ^ cs_hash_index_make(hash, 0)) >> CS_HASH_INDEX_OFFSET_BITS == 0;
}

/* Returns the offset of the item that a cell leads to. */
static inline uint64_t cs_hash_index_offset(uint64_t cell_value)
{
	return 2 * (cell_value & ((UINT64_C(1) << CS_HASH_INDEX_OFFSET_BITS) - 1));
}

#endif
