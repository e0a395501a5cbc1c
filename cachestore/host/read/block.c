/*
 * Checks and decodes the rows of a block. cachestore/indexer/block_builder.c writes them.
 *
 * A block that has been checked may still turn to zeros, if the shim's SIGBUS handler replaces its
 * mapping. So each length is read once, and is bounded before it is used.
 */
#include "cachestore/host/read/block.h"

#include <errno.h>

#include "cachestore/host/base/bits.h"
#include "cachestore/host/base/hash.h"

static_assert(CS_COLUMNS * (UINT8_MAX + 1) / CHAR_BIT + 2 * sizeof(uint64_t) < CS_BLOCK_OVERREAD,
	      "even columns of the greatest widths stay within it");

/* Reads a row's columns, which must be taken in their order. */
struct columns {
	const struct cs_disk_block *block;
	const char *bits;
	size_t at;
};

static inline uint64_t base_of(const struct cs_disk_block *block, enum cs_disk_column column)
{
	if (column >= CS_COLUMNS_64)
		return block->bases_64[column - CS_COLUMNS_64];
	if (column >= CS_COLUMNS_32)
		return block->bases_32[column - CS_COLUMNS_32];
	return block->bases_16[column];
}

/* Only when it is inlined does the choice of a base fold away. */
__attribute__((always_inline)) static inline uint64_t take(struct columns *columns,
							   enum cs_disk_column column)
{
	const uint64_t base = base_of(columns->block, column);
	const unsigned width = columns->block->widths[column];
	const size_t at = columns->at;

	/* Most columns are the same throughout a block. */
	if (width == 0)
		return base;
	columns->at += width;
	return base + cs_bits_get(columns->bits, at, width);
}

static struct columns columns_at(const struct cs_disk_block *block, size_t start, size_t at)
{
	return (struct columns){
		.block = block,
		.bits = (const char *)block + start + CS_CHECKSUM_SIZE,
		.at = at,
	};
}

/* Returns the length of the head with its prefix and suffix. The directories' ids come next. */
static size_t head_length(const struct cs_disk_block *block)
{
	return sizeof(*block) + block->prefix_length + block->suffix_length;
}

uint32_t cs_block_head_checksum(const struct cs_disk_block *block, uint64_t salt)
{
	return cs_hash((const char *)block + CS_CHECKSUM_SIZE,
		       head_length(block) - CS_CHECKSUM_SIZE, salt);
}

uint32_t cs_block_row_checksum(const struct cs_disk_block *block, uint64_t dir, size_t start,
			       size_t end)
{
	/* With this seed, the right bytes in the wrong directory or position do not match. */
	const uint64_t seed = dir ^ ((uint64_t)start << 32 | block->checksum);

	start += CS_CHECKSUM_SIZE;
	return cs_hash((const char *)block + start, end - start, seed);
}

int cs_block_check(const struct cs_disk_block *block, size_t room, uint64_t salt)
{
	if (block->length > room || block->checksum != cs_block_head_checksum(block, salt))
		return -EBADMSG;
	return 0;
}

size_t cs_block_first_row(const struct cs_disk_block *block)
{
	return head_length(block) + block->dir_count * sizeof(uint64_t);
}

static size_t target_length_of(const struct cs_block_row *row)
{
	return row->target_column > 0 ? row->target_column - 1 : 0;
}

/* Sets the row's prefix and suffix. A directory's header has no name, and so has neither. */
static void load_affixes(struct cs_block_row *row)
{
	const struct cs_disk_block *block = row->block;

	row->prefix = (struct cs_bytes){ .data = block->affixes, .length = block->prefix_length };
	row->suffix.data = block->affixes + row->prefix.length;
	row->suffix.length = block->suffix_length;
	if (!cs_stored_has_name(row->type)) {
		row->prefix.length = 0;
		row->middle.length = 0;
		row->suffix.length = 0;
	}
}

/* Reads the columns that every type of row has. Returns the number of the row's directory. */
static size_t load_key_columns(struct cs_block_row *row)
{
	struct columns columns = columns_at(row->block, row->start, 0);
	size_t dir_number;

	row->type = take(&columns, CS_COLUMN_TYPE);
	dir_number = take(&columns, CS_COLUMN_DIR);
	row->middle.length = take(&columns, CS_COLUMN_MIDDLE_LENGTH);
	row->target_column = take(&columns, CS_COLUMN_TARGET);
	row->tag_length = 0;
	if (cs_stored_is_record(row->type))
		row->tag_length = take(&columns, CS_COLUMN_TAG_LENGTH);
	row->key_bits = columns.at;
	return dir_number;
}

static bool has_valid_lengths(const struct cs_block_row *row)
{
	return row->prefix.length + row->middle.length + row->suffix.length <= NAME_MAX &&
	       row->tag_length <= CS_TAG_MAX && row->target_column <= PATH_MAX;
}

int cs_block_row_load(struct cs_block_row *row, const struct cs_disk_block *block, size_t start)
{
	const char *bytes = (const char *)block;
	size_t dir_number, middle_at;
	uint32_t checksum;

	if (start < cs_block_first_row(block) || start >= block->length)
		return -EBADMSG;
	row->block = block;
	row->start = start;
	dir_number = load_key_columns(row);
	load_affixes(row);
	if (dir_number >= block->dir_count || !has_valid_lengths(row))
		return -EBADMSG;

	middle_at = start + CS_CHECKSUM_SIZE;
	middle_at += cs_stored_is_record(row->type) ? block->record_bytes : block->key_bytes;
	row->end = middle_at + row->middle.length + row->tag_length + target_length_of(row);
	if (row->end > block->length)
		return -EBADMSG;
	row->middle.data = bytes + middle_at;
	row->dir = cs_bytes_word(bytes + head_length(block) + dir_number * sizeof(uint64_t));
	memcpy(&checksum, bytes + start, sizeof(checksum));
	return checksum == cs_block_row_checksum(block, row->dir, start, row->end) ? 0 : -EBADMSG;
}

/* Compares a piece of one name with the start of `rest`, and drops that from `rest`. */
static inline int compare_piece(struct cs_bytes piece, struct cs_bytes *rest)
{
	const struct cs_bytes start = {
		.data = rest->data,
		.length = MIN(piece.length, rest->length),
	};

	rest->data += start.length;
	rest->length -= start.length;
	return cs_bytes_compare(piece, start);
}

int cs_block_row_compare(const struct cs_block_row *row, uint64_t dir, struct cs_bytes name)
{
	int comparison;

	if (row->dir != dir)
		return row->dir < dir ? -1 : 1;
	comparison = compare_piece(row->prefix, &name);
	if (comparison == 0)
		comparison = compare_piece(row->middle, &name);
	if (comparison == 0)
		comparison = cs_bytes_compare(row->suffix, name);
	return comparison;
}

/* Copies whole chunks, which for so few bytes is faster than a call. Returns the piece's end. */
static inline char *append_piece(char *at, struct cs_bytes piece)
{
	for (size_t done = 0; done < piece.length; done += CS_BLOCK_NAME_CHUNK)
		memcpy(at + done, piece.data + done, CS_BLOCK_NAME_CHUNK);
	return at + piece.length;
}

struct cs_bytes cs_block_row_name(const struct cs_block_row *row, char buffer[CS_BLOCK_NAME_SIZE])
{
	char *end;

	if (row->prefix.length == 0 && row->suffix.length == 0)
		return row->middle;
	end = append_piece(buffer, row->prefix);
	end = append_piece(end, row->middle);
	end = append_piece(end, row->suffix);
	return (struct cs_bytes){ .data = buffer, .length = end - buffer };
}

struct cs_bytes cs_block_row_target(const struct cs_block_row *row)
{
	return (struct cs_bytes){
		.data = row->middle.data + row->middle.length + row->tag_length,
		.length = target_length_of(row),
	};
}

void cs_block_row_entry(const struct cs_block_row *row, struct cs_entry *restrict out)
{
	struct columns columns = columns_at(row->block, row->start, row->key_bits);
	const struct cs_bytes target = cs_block_row_target(row);

	out->tag_packing = take(&columns, CS_COLUMN_TAG_PACKING);
	out->mode = take(&columns, CS_COLUMN_MODE);
	out->flags = take(&columns, CS_COLUMN_FLAGS);
	out->uid = take(&columns, CS_COLUMN_UID);
	out->gid = take(&columns, CS_COLUMN_GID);
	out->nlink = take(&columns, CS_COLUMN_NLINK);
	out->mtime.tv_nsec = (uint32_t)(take(&columns, CS_COLUMN_MTIME_TICKS) * row->block->tick);
	out->ctime.tv_nsec = (uint32_t)take(&columns, CS_COLUMN_CTIME_NSEC);
	out->id = take(&columns, CS_COLUMN_ID);
	out->size = take(&columns, CS_COLUMN_SIZE);
	out->mtime.tv_sec = (time_t)take(&columns, CS_COLUMN_MTIME_SEC);
	out->ctime.tv_sec = (time_t)take(&columns, CS_COLUMN_CTIME_SEC);
	out->dev = take(&columns, CS_COLUMN_DEV);
	out->ino = take(&columns, CS_COLUMN_INO);
	out->blocks = take(&columns, CS_COLUMN_BLOCKS);
	out->shard = take(&columns, CS_COLUMN_SHARD);
	out->locator = take(&columns, CS_COLUMN_LOCATOR);

	out->tag_length = row->tag_length;
	out->tag = row->tag_length > 0 ? row->middle.data + row->middle.length : NULL;
	out->target_length = target.length;
	out->target = row->target_column > 0 ? target.data : NULL;
}
