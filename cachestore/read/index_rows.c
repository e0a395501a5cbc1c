/* Reads an index as rows of a key and a value. */
#include "cachestore/read/index_rows.h"

static int load_row(struct cs_index_rows *rows, int rc)
{
	rows->key = rows->cursor.key;
	rows->value = rows->cursor.value;
	return rc;
}

int cs_index_rows_seek(struct cs_index_rows *rows, const struct cs_index *index,
		       struct cs_bytes key)
{
	return load_row(rows, cs_btree_seek(&rows->cursor, &index->tree, key));
}

int cs_index_rows_next(struct cs_index_rows *rows)
{
	return load_row(rows, cs_btree_next(&rows->cursor));
}
