/*
 * Finds rows in one file of an index. The hash table answers for an exact key. For a range of keys,
 * or if the table is damaged, a binary search goes through the blocks, which the tree has by their
 * numbers.
 */
#include "cachestore/host/read/layer.h"

#include <errno.h>

#define CACHE_LINE 64
/* How many bytes to ask for in advance: of a row, of a page up to its rows, and of a whole page. */
#define ROW_PREFETCH 128
#define HEAD_PREFETCH 256
#define PAGE_PREFETCH 4096
#define EACH_BYTE UINT64_C(0x0101010101010101)

int cs_layer_init(struct cs_layer *layer, const struct cs_disk_layer *stored)
{
	const size_t tree_length = cs_btree_length(&layer->tree);

	if (tree_length + sizeof(struct cs_disk_tail) > layer->length)
		return -EBADMSG;
	layer->stored = *stored;
	layer->lines = (const void *)(layer->tree.map + tree_length);
	layer->line_count = layer->length - sizeof(struct cs_disk_tail) - tree_length;
	layer->line_count /= sizeof(*layer->lines);
	layer->shape = cs_hash_index_shape(tree_length);
	if (layer->line_count < MAX(stored->buckets, CS_LAYER_LINES_MIN) || stored->blocks == 0)
		return -EBADMSG;
	return 0;
}

static void prefetch(const char *start, size_t length)
{
	for (size_t at = 0; at < length; at += CACHE_LINE)
		__builtin_prefetch(start + at);
}

/* Returns the block that starts in the same page as `offset`, or NULL if no valid one does. */
static const struct cs_disk_block *block_around(const struct cs_layer *layer, uint64_t offset)
{
	const struct cs_btree *tree = &layer->tree;
	const uint64_t page = offset & -(uint64_t)tree->page_size;
	const uint64_t start = page + CS_BTREE_PAGE_HEADER;
	const size_t tree_length = cs_btree_length(tree);
	const struct cs_disk_block *block;

	/* A valid block that has strayed here would hide the keys of the one that belongs here. */
	if (offset >= tree_length || !cs_btree_page_belongs_at(tree, page))
		return NULL;
	block = (const void *)(tree->map + start);
	return cs_block_check(block, tree_length - start, layer->stored.salt) == 0 ? block : NULL;
}

int cs_layer_row_at(struct cs_block_row *row, const struct cs_layer *layer, uint64_t offset)
{
	const struct cs_disk_block *block;
	const char *start, *page;

	if (offset >= cs_btree_length(&layer->tree))
		return -EBADMSG;
	/* The lines of the row and of the head can all come from memory together. */
	start = layer->tree.map + offset;
	page = layer->tree.map + (offset & -(uint64_t)layer->tree.page_size);
	prefetch(start, ROW_PREFETCH);
	prefetch(page, HEAD_PREFETCH);
	block = block_around(layer, offset);
	if (!block || start < (const char *)block)
		return -EBADMSG;
	return cs_block_row_load(row, block, start - (const char *)block) < 0 ? -EBADMSG : 1;
}

/* Goes to the first row of the block with that number. */
static int enter_block(struct cs_block_row *row, const struct cs_layer *layer, uint64_t number)
{
	const uint32_t stored_number = htobe32(number);
	const struct cs_bytes key = {
		.data = (const char *)&stored_number,
		.length = sizeof(stored_number),
	};
	const struct cs_disk_block *block;
	struct cs_btree_cursor cursor;

	if (cs_btree_seek(&cursor, &layer->tree, key) <= 0)
		return -EBADMSG;
	block = block_around(layer, cursor.value.data - layer->tree.map);
	if (!block || block->number != number)
		return -EBADMSG;
	return cs_block_row_load(row, block, cs_block_first_row(block)) < 0 ? -EBADMSG : 1;
}

int cs_layer_first(struct cs_block_row *row, const struct cs_layer *layer)
{
	return enter_block(row, layer, 0);
}

/* The processor does not prefetch across pages, so this asks for the page that usually is next. */
static void prefetch_page_after(const struct cs_layer *layer, const struct cs_disk_block *block)
{
	const char *next = (const char *)block + layer->tree.page_size;

	if (next + PAGE_PREFETCH <= layer->tree.map + cs_btree_length(&layer->tree))
		prefetch(next, PAGE_PREFETCH);
}

/*
 * Moves on from the last row of a block. Only the count in the tail can say that none follows. This
 * is kept out of the code for each row.
 */
__attribute__((noinline)) static int leave_block(struct cs_block_row *row,
						 const struct cs_layer *layer)
{
	const uint64_t next = (uint64_t)row->block->number + 1;
	int rc;

	/* The head was checked long ago, and must not have turned into another since. */
	if (!block_around(layer, (const char *)row->block - layer->tree.map))
		return -EBADMSG;
	if (next == layer->stored.blocks)
		return 0;
	rc = enter_block(row, layer, next);
	if (rc > 0)
		prefetch_page_after(layer, row->block);
	return rc;
}

int cs_layer_next(struct cs_block_row *row, const struct cs_layer *layer)
{
	if (row->end >= row->block->length)
		return leave_block(row, layer);
	return cs_block_row_load(row, row->block, row->end) < 0 ? -EBADMSG : 1;
}

/* As cs_layer_seek(), without the hash table. It is rare, and so is never inlined. */
__attribute__((noinline)) static int search_blocks(struct cs_block_row *row,
						   const struct cs_layer *layer, uint64_t dir,
						   struct cs_bytes name)
{
	/* The block `low` is the first or starts before the key, and `high` starts after it. */
	uint64_t low = 0, high = layer->stored.blocks;
	int rc;

	while (high - low > 1) {
		const uint64_t middle = (low + high) / 2;

		rc = enter_block(row, layer, middle);
		if (rc < 0)
			return rc;
		if (cs_block_row_compare(row, dir, name) <= 0)
			low = middle;
		else
			high = middle;
	}
	rc = enter_block(row, layer, low);
	while (rc > 0 && cs_block_row_compare(row, dir, name) < 0)
		rc = cs_layer_next(row, layer);
	return rc;
}

/* Returns a bit for each of the 8 bytes at `bytes`, which is set if it equals `wanted`. */
static unsigned match_bytes(const char *bytes, uint8_t wanted)
{
	const uint64_t low_bits = 0x7f * EACH_BYTE;
	const uint64_t difference = cs_bytes_word(bytes) ^ (wanted * EACH_BYTE);
	/* The sum carries into the top bit of each byte that has any other bit set. */
	const uint64_t is_zero = ~(((difference & low_bits) + low_bits) | difference | low_bits);

	/* The product gathers the eight top bits in its highest byte. */
	return (is_zero * UINT64_C(0x0002040810204081)) >> 56;
}

/* Returns a bit for each cell that has the fingerprint. A loop would be mispredicted. */
static unsigned match_cells(const struct cs_disk_hash_line *line, unsigned cells,
			    uint8_t fingerprint)
{
	const unsigned low = match_bytes(line->cells, fingerprint);
	const unsigned high = match_bytes(line->cells + sizeof(uint64_t), fingerprint);

	return (high << CHAR_BIT | low) & ((1U << cells) - 1);
}

/* As cs_layer_find(), in one line of the table. */
static int search_line(struct cs_block_row *row, const struct cs_layer *layer,
		       const struct cs_disk_hash_line *line, uint64_t dir, struct cs_bytes name,
		       uint64_t hash)
{
	const struct cs_hash_shape shape = layer->shape;
	unsigned matches = match_cells(line, shape.cells, cs_hash_index_fingerprint(hash));

	for (; matches != 0; matches &= matches - 1) {
		const size_t at = cs_hash_index_offset_at(shape, __builtin_ctz(matches));

		if (cs_layer_row_at(row, layer, cs_bits_get(line->cells, at, shape.offset_bits)) <
		    0)
			return -EBADMSG;
		if (cs_block_row_compare(row, dir, name) == 0)
			return 1;
	}
	return 0;
}

/* Returns 0 if the lines from `first` to `last` are intact, or else an error. */
static int check_lines(const struct cs_layer *layer, uint64_t first, uint64_t last)
{
	for (uint64_t number = first; number <= last; number++) {
		const struct cs_disk_hash_line *line = &layer->lines[number];

		if (line->checksum != cs_hash_index_checksum(line, number, layer->stored.salt))
			return -EBADMSG;
	}
	return 0;
}

/* As cs_layer_find(), by the table alone. A row proves itself, so only a miss checks the lines. */
static int search_table(struct cs_block_row *row, const struct cs_layer *layer, uint64_t dir,
			struct cs_bytes name, uint64_t hash)
{
	const uint64_t bucket = cs_hash_index_bucket(hash, layer->stored.buckets);

	__builtin_prefetch(&layer->lines[bucket + 1]);
	for (uint64_t number = bucket; number < layer->line_count; number++) {
		const struct cs_disk_hash_line *line = &layer->lines[number];
		const int rc = search_line(row, layer, line, dir, name, hash);

		if (rc != 0)
			return rc;
		/* A key goes on to the next line only if this one is full. */
		if (line->cells[layer->shape.cells - 1] == 0)
			return check_lines(layer, bucket, number);
	}
	return -EBADMSG;
}

int cs_layer_find(struct cs_block_row *row, const struct cs_layer *layer, uint64_t dir,
		  struct cs_bytes name, uint64_t hash)
{
	int rc = search_table(row, layer, dir, name, hash);

	if (rc >= 0)
		return rc;
	rc = search_blocks(row, layer, dir, name);
	if (rc > 0 && cs_block_row_compare(row, dir, name) != 0)
		return 0;
	return rc;
}

int cs_layer_seek(struct cs_block_row *row, const struct cs_layer *layer, uint64_t dir,
		  struct cs_bytes name)
{
	if (search_table(row, layer, dir, name, cs_child_id(dir, name.data, name.length)) > 0)
		return 1;
	return search_blocks(row, layer, dir, name);
}
