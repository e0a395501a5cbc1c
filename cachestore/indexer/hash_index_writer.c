/* Sorted by hash, the shortcuts come in the table's order, so it is written from start to end. */
#include "cachestore/indexer/hash_index_writer.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/host/base/key.h"
#include "cachestore/host/read/hash_index.h"
#include "cachestore/util/fs.h"
#include "cachestore/util/sorter.h"

#define SORT_MEMORY (32 << 20)
#define BUFFERED (1 << 17)

struct table {
	int fd;
	uint64_t start, cells; /* where it starts, and how much of it has been laid out */
	uint64_t buffer[BUFFERED];
};

static int sort_names(struct cs_sorter *sorter, const struct cs_btree *tree)
{
	struct cs_btree_cursor cursor;
	char first[CS_KEY_MAX];
	int rc = cs_btree_seek(&cursor, tree, cs_key_make(first, CS_ROOT_ID, "", 0));

	for (; rc > 0; rc = cs_btree_next(&cursor)) {
		const struct cs_bytes name = cs_key_name(cursor.key);
		const uint64_t offset = cs_btree_offset(&cursor);
		const uint64_t hash =
			htobe64(cs_child_id(cs_key_dir(cursor.key), name.data, name.length));

		if (name.length > 0 && cs_hash_index_offset(offset / 2) == offset &&
		    (rc = cs_sorter_add(
			     sorter, (struct cs_bytes){ (const char *)&hash, sizeof(hash) },
			     (struct cs_bytes){ (const char *)&offset, sizeof(offset) })) < 0)
			break;
	}
	return rc ?: cs_sorter_rewind(sorter);
}

static int flush(struct table *table, size_t count)
{
	return cs_append_at(table->fd, table->buffer, count * sizeof(uint64_t),
			    table->start + (table->cells - count) * sizeof(uint64_t));
}

static int append(struct table *table, uint64_t cell_value)
{
	table->buffer[table->cells++ % BUFFERED] = cell_value;
	return table->cells % BUFFERED == 0 ? flush(table, BUFFERED) : 0;
}

static int pad_to(struct table *table, uint64_t cells)
{
	int rc = 0;

	while (rc == 0 && table->cells < cells)
		rc = append(table, 0);
	return rc;
}

static int lay_out(struct table *table, struct cs_sorter *sorter, uint64_t buckets)
{
	struct cs_bytes key, value;
	int rc;

	while ((rc = cs_sorter_next(sorter, &key, &value)) > 0) {
		const uint64_t hash = cs_key_dir(key), bucket = cs_hash_index_bucket(hash, buckets);
		uint64_t offset;

		memcpy(&offset, value.data, sizeof(offset));
		/* So far from its home, no reader would look for it. */
		if (table->cells >= bucket + CS_HASH_INDEX_REACH)
			continue;
		rc = pad_to(table, bucket) ?: append(table, cs_hash_index_make(hash, offset));
		if (rc < 0)
			break;
	}
	return rc ?: pad_to(table, buckets + CS_HASH_INDEX_REACH) ?: flush(table, table->cells % BUFFERED);
}

int cs_hash_index_write(const struct cs_btree *tree, uint64_t names, const char *scratch, int fd,
			uint64_t *end)
{
	struct table *table = malloc(sizeof(*table));
	struct cs_sorter *sorter = NULL;
	int rc;

	if (!table)
		return -ENOMEM;
	table->fd = fd;
	table->start = *end;
	table->cells = 0;
	rc = cs_sorter_open(&sorter, scratch, SORT_MEMORY);
	rc = rc ?: sort_names(sorter, tree);
	rc = rc ?: lay_out(table, sorter, names + names / 4);
	*end += table->cells * sizeof(uint64_t);
	cs_sorter_close(sorter);
	free(table);
	return rc;
}
