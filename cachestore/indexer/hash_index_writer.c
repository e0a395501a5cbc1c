/*
 * Builds an index's hash table without holding it in memory.
 *
 * A name's bucket rises with its hash. So once the names are sorted by hash, they come in the order
 * of their cells, and the table can be written from start to end. Each name takes the first cell
 * that is free, from its bucket on.
 */
#include "cachestore/indexer/hash_index_writer.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/host/base/key.h"
#include "cachestore/host/read/hash_index.h"
#include "cachestore/util/fs.h"
#include "cachestore/util/sorter.h"

#define SORT_MEMORY (32 << 20)
#define BUFFER_CELLS (1 << 17)
/* The table has one extra bucket for every so many names. */
#define NAMES_PER_EXTRA_BUCKET 4

struct table_writer {
	int fd;
	uint64_t start; /* the table's offset in the file */
	uint64_t cells; /* the number appended so far, including those still in the buffer */
	uint64_t buffer[BUFFER_CELLS];
};

/* Adds the cursor's name to the sort, with its hash as the key and its offset as the value. */
static int add_name(struct cs_sorter *sorter, const struct cs_btree_cursor *cursor)
{
	const struct cs_bytes name = cs_key_name(cursor->key);
	const uint64_t offset = cs_btree_offset(cursor);
	/* The sorter compares bytes, so the hash is big-endian. */
	const uint64_t hash = htobe64(cs_child_id(cs_key_dir(cursor->key), name.data, name.length));
	const struct cs_bytes key = { .data = (const char *)&hash, .length = sizeof(hash) };
	const struct cs_bytes value = { .data = (const char *)&offset, .length = sizeof(offset) };

	/* A directory's header has no name, and is never looked up through the table. */
	if (name.length == 0)
		return 0;
	/* If the offset is too large for a cell, readers find the name through the tree. */
	if (cs_hash_index_offset(cs_hash_index_make(0, offset)) != offset)
		return 0;
	return cs_sorter_add(sorter, key, value);
}

static int sort_names(struct cs_sorter *sorter, const struct cs_btree *tree)
{
	char buffer[CS_KEY_MAX];
	/* Only the root and the shards come before this key, and they get no cells. */
	const struct cs_bytes first_key = cs_key_make(buffer, CS_ROOT_ID, "", 0);
	struct cs_btree_cursor cursor;
	int rc;

	for (rc = cs_btree_seek(&cursor, tree, first_key); rc > 0; rc = cs_btree_next(&cursor)) {
		rc = add_name(sorter, &cursor);
		if (rc < 0)
			break;
	}
	if (rc < 0)
		return rc;
	return cs_sorter_rewind(sorter);
}

/* Writes out the buffer, which holds the last `count` cells. */
static int flush(struct table_writer *table, size_t count)
{
	const uint64_t offset = table->start + (table->cells - count) * sizeof(uint64_t);

	return cs_append_at(table->fd, table->buffer, count * sizeof(uint64_t), offset);
}

static int append_cell(struct table_writer *table, uint64_t value)
{
	table->buffer[table->cells % BUFFER_CELLS] = value;
	table->cells++;
	if (table->cells % BUFFER_CELLS == 0)
		return flush(table, BUFFER_CELLS);
	return 0;
}

/* Appends empty cells until the table has at least that many cells. */
static int pad_to(struct table_writer *table, uint64_t cells)
{
	int rc = 0;

	while (rc == 0 && table->cells < cells)
		rc = append_cell(table, 0);
	return rc;
}

/* Gives one item of the sort a cell, if there is a free one within reach of its bucket. */
static int append_name(struct table_writer *table, uint64_t buckets, struct cs_bytes key,
		       struct cs_bytes value)
{
	uint64_t hash, offset, bucket;
	int rc;

	memcpy(&hash, key.data, sizeof(hash));
	memcpy(&offset, value.data, sizeof(offset));
	hash = be64toh(hash);
	bucket = cs_hash_index_bucket(hash, buckets);
	/* No reader would look this far from the bucket. It finds the name through the tree. */
	if (table->cells >= bucket + CS_HASH_INDEX_REACH)
		return 0;
	rc = pad_to(table, bucket);
	if (rc < 0)
		return rc;
	return append_cell(table, cs_hash_index_make(hash, offset));
}

static int write_table(struct table_writer *table, struct cs_sorter *sorter, uint64_t buckets)
{
	struct cs_bytes key, value;
	int rc;

	for (rc = cs_sorter_next(sorter, &key, &value); rc > 0;
	     rc = cs_sorter_next(sorter, &key, &value)) {
		rc = append_name(table, buckets, key, value);
		if (rc < 0)
			break;
	}
	/* Extra cells follow the last bucket, so that no search has to wrap around. */
	if (rc == 0)
		rc = pad_to(table, buckets + CS_HASH_INDEX_REACH);
	if (rc == 0)
		rc = flush(table, table->cells % BUFFER_CELLS);
	return rc;
}

int cs_hash_index_write(const struct cs_btree *tree, uint64_t name_count, const char *scratch,
			int fd, uint64_t *end)
{
	const uint64_t buckets = name_count + name_count / NAMES_PER_EXTRA_BUCKET;
	struct table_writer *table = malloc(sizeof(*table));
	struct cs_sorter *sorter = NULL;
	int rc;

	if (!table)
		return -ENOMEM;
	table->fd = fd;
	table->start = *end;
	table->cells = 0;
	rc = cs_sorter_open(&sorter, scratch, SORT_MEMORY);
	if (rc == 0)
		rc = sort_names(sorter, tree);
	if (rc == 0)
		rc = write_table(table, sorter, buckets);
	*end += table->cells * sizeof(uint64_t);
	cs_sorter_close(sorter);
	free(table);
	return rc;
}
