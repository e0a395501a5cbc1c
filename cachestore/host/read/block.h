/*
 * Reads one block of an index: a page of consecutive rows, with what they have in common stored
 * once. base/format.h has the layout. Private to cachestore/.
 *
 * A block's head and each of its rows have their own checksum, so a look-up checks only the few
 * cache lines that it reads anyway. Nothing here makes a system call.
 *
 * Errors: 0, or -EBADMSG.
 */
#ifndef CACHESTORE_HOST_READ_BLOCK_H
#define CACHESTORE_HOST_READ_BLOCK_H

#include "cachestore/host/base/bytes.h"
#include "cachestore/host/base/format.h"
#include "cachestore/host/read/entry.h"

/* Whatever a block holds, nothing here reads more than this far past its end. */
#define CS_BLOCK_OVERREAD 1024

/* A buffer for a name has room for a last chunk that goes past its end. */
#define CS_BLOCK_NAME_CHUNK 16
#define CS_BLOCK_NAME_SIZE (NAME_MAX + CS_BLOCK_NAME_CHUNK)

/* A row that has been checked. It points into its block. */
struct cs_block_row {
	const struct cs_disk_block *block;
	uint32_t start, end; /* offsets in the block */
	enum cs_disk_row_type type;
	uint32_t key_bits; /* the width of the columns that have been read */
	uint32_t tag_length;
	uint32_t target_column; /* as it is stored: 0, or 1 more than the target's length */
	uint64_t dir;
	struct cs_bytes prefix, middle, suffix; /* the name, which has at most NAME_MAX bytes */
};

/* These compute what a head and a row store as their checksum. `salt` is the layer's. */
uint32_t cs_block_head_checksum(const struct cs_disk_block *block, uint64_t salt);
uint32_t cs_block_row_checksum(const struct cs_disk_block *block, uint64_t dir, size_t start,
			       size_t end);

/* Checks a block's head. `room` bytes may be read there, which is more than any head has. */
int cs_block_check(const struct cs_disk_block *block, size_t room, uint64_t salt);
/* Returns the offset of a block's first row. Each further row starts where the last one ends. */
size_t cs_block_first_row(const struct cs_disk_block *block);

/* Loads and checks the row at offset `start` of a checked block. It fails if none starts there. */
int cs_block_row_load(struct cs_block_row *row, const struct cs_disk_block *block, size_t start);

/* Compares the row's key with that of `name` in `dir`, as memcmp() would. */
int cs_block_row_compare(const struct cs_block_row *row, uint64_t dir, struct cs_bytes name);
/* Returns the row's name, which may point into `buffer`. */
struct cs_bytes cs_block_row_name(const struct cs_block_row *row, char buffer[CS_BLOCK_NAME_SIZE]);
/* Returns the path in a directory's header, or a record's link target. */
struct cs_bytes cs_block_row_target(const struct cs_block_row *row);
/* Decodes a row that is a record. For a CS_STORED_SUBDIRECTORY, the caller must set the id. */
void cs_block_row_entry(const struct cs_block_row *row, struct cs_entry *out);

#endif
