/*
 * In version 1, each row is an item of the tree, with the key and the value that it has in a
 * listing. Rows have no checksum.
 *
 * A hash table of u64 cells follows the tree, and is only a hint. The low OFFSET_BITS of a cell
 * hold half the offset of a name's item, and its other bits hold the low bits of the name's hash. A
 * name's cell is among the REACH cells that start at its bucket, with no empty cell in between.
 */
#include "cachestore/host/read/index_v1.h"

#include <errno.h>

#include "cachestore/host/base/key.h"

#define OFFSET_BITS 40
#define OFFSET_MASK ((UINT64_C(1) << OFFSET_BITS) - 1)
#define REACH 32

/* Sets the cursor's key and value if the hash table leads to `key`. */
static bool find_by_hash(struct cs_btree_cursor *cursor, const struct cs_layer *layer,
			 struct cs_bytes key)
{
	const struct cs_bytes name = cs_key_name(key);
	const uint64_t hash = cs_child_id(cs_key_dir(key), name.data, name.length);
	const size_t tree_length = cs_btree_length(&layer->tree);
	const size_t table_length = layer->length - sizeof(struct cs_disk_trailer) - tree_length;
	const size_t cell_count = table_length / sizeof(uint64_t);
	const uint64_t *cell = (const void *)(layer->tree.map + tree_length);

	if (cell_count < REACH)
		return false;
	cell += cs_hash_index_bucket(hash, cell_count - REACH);
	for (const uint64_t *end = cell + REACH; cell < end && *cell; cell++) {
		if ((*cell & ~OFFSET_MASK) != hash << OFFSET_BITS)
			continue;
		if (cs_btree_peek_at(cursor, &layer->tree, 2 * (*cell & OFFSET_MASK)) > 0 &&
		    cs_bytes_compare(cursor->key, key) == 0)
			return true;
	}
	return false;
}

/* This and cs_index_v1_step() stay out of the code that reads the current version. */
__attribute__((noinline)) int cs_index_v1_find(const struct cs_index *index, uint64_t dir,
					       struct cs_bytes name, struct cs_entry *out,
					       uint64_t *position)
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes key = cs_key_make(buffer, dir, name.data, name.length);
	struct cs_btree_cursor cursor;

	/* Only a descent of the tree gives a position. */
	if (position || !find_by_hash(&cursor, &index->base, key)) {
		const int rc = cs_btree_seek(&cursor, &index->base.tree, key);

		if (rc < 0)
			return rc;
		if (rc == 0 || cs_bytes_compare(cursor.key, key) != 0)
			return -ENOENT;
		if (position)
			*position = cs_btree_tell(&cursor);
	}
	return cs_entry_decode(out, cursor.value.data, cursor.value.length);
}

/* Puts the cursor's item in the scan, given the result `rc` of moving the cursor. */
static int load_item(struct cs_scan *scan, int rc)
{
	const struct cs_btree_cursor *cursor = &scan->v1;

	if (rc <= 0)
		return rc;
	if (cursor->key.length < CS_KEY_HEAD || cursor->key.length > CS_KEY_MAX)
		return -EBADMSG;
	scan->dir = cs_key_dir(cursor->key);
	scan->name = cs_key_name(cursor->key);
	if (scan->name.length == 0)
		scan->dir_path = cursor->value;
	else if (cs_entry_decode(&scan->entry, cursor->value.data, cursor->value.length) < 0)
		return -EBADMSG;
	return 1;
}

static int load_move(struct cs_scan *scan, int rc)
{
	if (rc > 0)
		scan->position = cs_btree_tell(&scan->v1);
	return load_item(scan, rc);
}

int cs_index_v1_seek(struct cs_scan *scan, uint64_t dir, struct cs_bytes name)
{
	char buffer[CS_KEY_MAX];
	const struct cs_bytes key = cs_key_make(buffer, dir, name.data, name.length);

	return load_move(scan, cs_btree_seek(&scan->v1, &scan->index->base.tree, key));
}

__attribute__((noinline)) int cs_index_v1_step(struct cs_scan *scan)
{
	return load_move(scan, cs_btree_next(&scan->v1));
}

int cs_index_v1_peek(struct cs_scan *scan, uint64_t position)
{
	scan->position = position;
	return load_item(scan, cs_btree_peek(&scan->v1, &scan->index->base.tree, position));
}
