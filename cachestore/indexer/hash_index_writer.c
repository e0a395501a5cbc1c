/*
 * Builds a layer's hash table without holding it in memory.
 *
 * A key's bucket rises with its hash. So once the rows are sorted by hash, they come in the order
 * of their cells, and the table can be written from start to end. Each row takes the first cell
 * that is free, from its bucket on.
 */
#include "cachestore/indexer/hash_index_writer.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/util/fs.h"
#include "cachestore/util/sorter.h"

#define SORT_MEMORY (32 << 20)
#define BUFFER_LINES (1 << 14)
/* A whole index has one spare cell for every so many rows. */
#define ROWS_PER_SPARE_CELL 8

struct table_writer {
	int fd;
	uint64_t start; /* the table's offset in the file */
	uint64_t salt, buckets;
	struct cs_hash_shape shape;
	uint64_t lines; /* the number finished so far, including those still in the buffer */
	unsigned cells; /* the number taken in the line after those */
	struct cs_disk_hash_line buffer[BUFFER_LINES];
};

/* Adds a row to the sort, with its hash as the key and its offset as the value. */
static int add_row(struct cs_sorter *sorter, const struct cs_layer *layer,
		   const struct cs_block_row *row)
{
	char buffer[CS_BLOCK_NAME_SIZE];
	const struct cs_bytes name = cs_block_row_name(row, buffer);
	const uint64_t offset = cs_layer_offset(row, layer->tree.map);
	/* The sorter compares bytes, so the hash is big-endian. */
	const uint64_t hash = htobe64(cs_child_id(row->dir, name.data, name.length));
	const struct cs_bytes key = { .data = (const char *)&hash, .length = sizeof(hash) };
	const struct cs_bytes value = { .data = (const char *)&offset, .length = sizeof(offset) };

	return cs_sorter_add(sorter, key, value);
}

/* This reads every row back as a job will, so a tree that cannot be read is never published. */
static int sort_rows(struct cs_sorter *sorter, const struct cs_layer *layer)
{
	struct cs_block_row row;
	int rc;

	for (rc = cs_layer_first(&row, layer); rc > 0; rc = cs_layer_next(&row, layer)) {
		rc = add_row(sorter, layer, &row);
		if (rc < 0)
			break;
	}
	if (rc < 0)
		return rc;
	return cs_sorter_rewind(sorter);
}

/* Writes out the buffer, which holds the last `count` lines, and clears it. */
static int flush(struct table_writer *table, size_t count)
{
	const size_t line_size = sizeof(*table->buffer);
	const uint64_t offset = table->start + (table->lines - count) * line_size;
	const int rc = cs_append_at(table->fd, table->buffer, count * line_size, offset);

	memset(table->buffer, 0, count * line_size);
	return rc;
}

/* Finishes lines until the table has at least that many. */
static int finish_lines(struct table_writer *table, uint64_t lines)
{
	int rc = 0;

	while (rc == 0 && table->lines < lines) {
		struct cs_disk_hash_line *line = &table->buffer[table->lines % BUFFER_LINES];

		line->checksum = cs_hash_index_checksum(line, table->lines, table->salt);
		table->lines++;
		table->cells = 0;
		if (table->lines % BUFFER_LINES == 0)
			rc = flush(table, BUFFER_LINES);
	}
	return rc;
}

/* Gives one item of the sort a cell. */
static int append_row(struct table_writer *table, struct cs_bytes key, struct cs_bytes value)
{
	const uint64_t hash = be64toh(cs_bytes_word(key.data));
	const int rc = finish_lines(table, cs_hash_index_bucket(hash, table->buckets));
	struct cs_disk_hash_line *line = &table->buffer[table->lines % BUFFER_LINES];

	if (rc < 0)
		return rc;
	line->cells[table->cells] = (char)cs_hash_index_fingerprint(hash);
	cs_bits_put(line->cells, cs_hash_index_offset_at(table->shape, table->cells),
		    cs_bytes_word(value.data));
	table->cells++;
	return table->cells == table->shape.cells ? finish_lines(table, table->lines + 1) : 0;
}

static int write_table(struct table_writer *table, struct cs_sorter *sorter)
{
	struct cs_bytes key, value;
	int rc;

	for (rc = cs_sorter_next(sorter, &key, &value); rc > 0;
	     rc = cs_sorter_next(sorter, &key, &value)) {
		rc = append_row(table, key, value);
		if (rc < 0)
			break;
	}
	/* The current line is not full. So with that one, every search ends within the table. */
	if (rc == 0)
		rc = finish_lines(table, table->lines + 1);
	if (rc == 0)
		rc = finish_lines(table, MAX(table->buckets, CS_LAYER_LINES_MIN));
	if (rc == 0)
		rc = flush(table, table->lines % BUFFER_LINES);
	return rc;
}

static uint64_t buckets_for(const struct cs_disk_layer *layer, struct cs_hash_shape shape)
{
	/* Most searches of a delta find nothing, and go on until a line has a spare cell. */
	const uint64_t spare = layer->base_id ? layer->rows : layer->rows / ROWS_PER_SPARE_CELL;

	return howmany(layer->rows + spare, shape.cells);
}

int cs_hash_index_write(struct cs_layer *layer, const char *scratch, int fd, uint64_t *end)
{
	struct table_writer *table = calloc(1, sizeof(*table));
	struct cs_sorter *sorter = NULL;
	int rc;

	if (!table)
		return -ENOMEM;
	table->fd = fd;
	table->start = *end;
	table->salt = layer->stored.salt;
	table->shape = cs_hash_index_shape(cs_btree_length(&layer->tree));
	table->buckets = buckets_for(&layer->stored, table->shape);
	layer->stored.buckets = table->buckets;
	rc = cs_sorter_open(&sorter, scratch, SORT_MEMORY);
	if (rc == 0)
		rc = sort_rows(sorter, layer);
	if (rc == 0)
		rc = write_table(table, sorter);
	*end += table->lines * sizeof(*table->buffer);
	cs_sorter_close(sorter);
	free(table);
	return rc;
}
