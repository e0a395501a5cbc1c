/* Reads an index as rows of a key and a value, by encoding each step of a scan. */
#include "cachestore/read/index_rows.h"

static int load_row(struct cs_index_rows *rows, int rc)
{
	const struct cs_scan *scan = &rows->scan;

	if (rc <= 0)
		return rc;
	rows->key = cs_key_make(rows->key_buffer, scan->dir, scan->name.data, scan->name.length);
	if (scan->name.length == 0) {
		rows->value = scan->dir_path;
		return 1;
	}
	rows->value.data = rows->record;
	rows->value.length = cs_entry_encode(&scan->entry, rows->record);
	return 1;
}

int cs_index_rows_seek(struct cs_index_rows *rows, const struct cs_index *index,
		       struct cs_bytes key)
{
	/* With zeros added, a key that is too short still comes before the same rows. */
	char padded[CS_KEY_HEAD] = { 0 };

	if (key.length < sizeof(padded)) {
		memcpy(padded, key.data, key.length);
		key = (struct cs_bytes){ .data = padded, .length = sizeof(padded) };
	}
	return load_row(rows, cs_scan_seek(&rows->scan, index, cs_key_dir(key), cs_key_name(key)));
}

int cs_index_rows_next(struct cs_index_rows *rows)
{
	return load_row(rows, cs_scan_step(&rows->scan));
}
