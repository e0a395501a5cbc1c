/* Compares the rows of a new index with those of a base, and decides how large a delta may grow. */
#include "cachestore/indexer/delta.h"

#include "cachestore/host/read/grants.h"

/* Even an empty delta takes a few pages, so a base that is smaller than this is just rewritten. */
#define BASE_BYTES_MIN (256 << 10)
/* A delta has at most one row for every so many in its base. */
#define BASE_ROWS_PER_ROW 16

/*
 * Each delta repeats the changes of those before it. Once all of them together would have more rows
 * than their base, a new base is the cheaper choice.
 */
static uint64_t rows_max_after(const struct cs_index *old)
{
	const uint64_t base_rows = old->base.stored.rows;

	return MIN(base_rows / BASE_ROWS_PER_ROW, base_rows - old->delta.stored.delta_rows);
}

bool cs_delta_is_worthwhile(const struct cs_index *old)
{
	if (!old || old->version != CS_VERSION || old->base.length < BASE_BYTES_MIN)
		return false;
	return rows_max_after(old) > old->delta.stored.rows;
}

void cs_delta_begin(struct cs_delta *delta, struct cs_layer_writer *writer,
		    const struct cs_index *old)
{
	char key[CS_KEY_MAX];

	writer->tail.layer.base_id = old->base.snapshot_id;
	writer->tail.layer.delta_rows = old->delta.stored.delta_rows;
	delta->writer = writer;
	delta->rows_max = rows_max_after(old);
	/* A removed name stays in the base, where a group could go on reading it. */
	delta->may_remove = cs_shared_group(&writer->dataset->definition) == CS_NO_GROUP;
	delta->base = *old;
	delta->base.delta = (struct cs_layer){ 0 };
	delta->base_rc = cs_index_rows_seek(&delta->base_rows, &delta->base, cs_key_root(key));
}

static int write_row(struct cs_delta *delta, struct cs_bytes key, struct cs_bytes value)
{
	struct cs_disk_layer *layer = &delta->writer->tail.layer;

	if (layer->rows >= delta->rows_max)
		return CS_DELTA_REFUSED;
	layer->delta_rows++;
	return cs_layer_writer_put(delta->writer, key, value);
}

/* Writes a removal of the base's current row, and moves past that. */
static int remove_base_row(struct cs_delta *delta)
{
	const struct cs_bytes removal = { .data = NULL };
	int rc;

	if (!delta->may_remove)
		return CS_DELTA_REFUSED;
	rc = write_row(delta, delta->base_rows.key, removal);
	delta->base_rc = cs_index_rows_next(&delta->base_rows);
	return rc;
}

/* Compares the base's current key with `key`. Past its last row, the base counts as higher. */
static int compare_base(const struct cs_delta *delta, struct cs_bytes key)
{
	return delta->base_rc > 0 ? cs_bytes_compare(delta->base_rows.key, key) : 1;
}

int cs_delta_put(struct cs_delta *delta, struct cs_bytes key, struct cs_bytes value)
{
	/* The first row, which is the root's, is always written, since no layer may be empty. */
	bool is_needed = delta->writer->tail.layer.rows == 0;
	int comparison;

	for (comparison = compare_base(delta, key); comparison < 0;
	     comparison = compare_base(delta, key)) {
		const int rc = remove_base_row(delta);

		if (rc < 0)
			return rc;
	}
	if (comparison != 0 || cs_bytes_compare(delta->base_rows.value, value) != 0)
		is_needed = true;
	if (comparison == 0)
		delta->base_rc = cs_index_rows_next(&delta->base_rows);
	if (delta->base_rc < 0)
		return delta->base_rc;
	return is_needed ? write_row(delta, key, value) : 0;
}

int cs_delta_end(struct cs_delta *delta)
{
	int rc = 0;

	while (rc == 0 && delta->base_rc > 0)
		rc = remove_base_row(delta);
	return rc < 0 ? rc : delta->base_rc;
}
