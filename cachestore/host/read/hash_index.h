/*
 * The hash table of a layer, which leads from a key straight to its row. base/format.h describes
 * its lines. Private to cachestore/.
 *
 * A descent of the tree waits for memory at every level, and this table waits once. Every row is in
 * it, and each line has a checksum, so it can also prove that a key is absent.
 */
#ifndef CACHESTORE_HOST_READ_HASH_INDEX_H
#define CACHESTORE_HOST_READ_HASH_INDEX_H

#include "cachestore/host/base/bits.h"
#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"

/* How a table's lines are divided. */
struct cs_hash_shape {
	unsigned offset_bits;
	unsigned cells; /* in each line */
};

/* A cell takes only as many bits as the offsets in its tree need. */
static inline struct cs_hash_shape cs_hash_index_shape(uint64_t tree_length)
{
	const unsigned offset_bits = cs_bits_width(tree_length - 1);
	const unsigned cells = CS_HASH_LINE_BYTES * CHAR_BIT / (CHAR_BIT + offset_bits);

	return (struct cs_hash_shape){
		.offset_bits = offset_bits,
		.cells = MIN(cells, CS_HASH_LINE_CELLS_MAX),
	};
}

/*
 * Returns the first line in which to look for a key. A key's hash is its cs_child_id(), whose top
 * bit is always set. So that bit is dropped, and the rest is scaled to the number of buckets.
 */
static inline uint64_t cs_hash_index_bucket(uint64_t hash, uint64_t buckets)
{
	return (unsigned __int128)(hash << 1) * buckets >> 64;
}

/* Returns a key's fingerprint. It is never 0, which marks an empty cell. */
static inline uint8_t cs_hash_index_fingerprint(uint64_t hash)
{
	return MAX((uint8_t)hash, 1);
}

/* Returns the bit of a line's `cells` at which one cell's offset starts. */
static inline size_t cs_hash_index_offset_at(struct cs_hash_shape shape, unsigned cell)
{
	return shape.cells * CHAR_BIT + cell * shape.offset_bits;
}

/* Returns what the line with that number stores as its checksum. `salt` is the layer's. */
static inline uint32_t cs_hash_index_checksum(const struct cs_disk_hash_line *line, uint64_t number,
					      uint64_t salt)
{
	return cs_hash(line->cells, sizeof(line->cells), salt + number);
}

#endif
