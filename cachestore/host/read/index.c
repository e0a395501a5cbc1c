/*
 * Finds and lists the names in an index. index_map.c opens it.
 *
 * If the index has a delta, a row there hides the base's row with the same key. A position is a
 * row's offset in the one mapping that holds both layers, plus POSITION_MIN.
 */
#include "cachestore/host/read/index.h"

#include <errno.h>
#include <sys/param.h>

#include "cachestore/host/read/index_v1.h"

#define POSITION_MIN (UINT64_C(1) << 16)

static const struct cs_bytes no_name = { .data = "", .length = 0 };

static uint64_t position_of(const struct cs_index *index, const struct cs_block_row *row)
{
	return POSITION_MIN + cs_layer_offset(row, index->map);
}

/* As cs_index_find_hashed(). It also gets the name's position, unless `position` is NULL. */
static int find(const struct cs_index *index, uint64_t dir, struct cs_bytes name, uint64_t hash,
		struct cs_entry *out, uint64_t *position)
{
	struct cs_block_row row;
	int rc = 0;

	if (name.length == 0)
		return -ENOENT;
	if (name.length > NAME_MAX)
		return -ENAMETOOLONG;
	if (index->version == CS_VERSION_1)
		return cs_index_v1_find(index, dir, name, out, position);

	if (cs_index_has_delta(index))
		rc = cs_layer_find(&row, &index->delta, dir, name, hash);
	if (rc == 0)
		rc = cs_layer_find(&row, &index->base, dir, name, hash);
	if (rc < 0)
		return rc;
	if (rc == 0 || cs_stored_is_removal(row.type))
		return -ENOENT;
	cs_block_row_entry(&row, out);
	if (row.type == CS_STORED_SUBDIRECTORY)
		out->id = hash;
	if (position)
		*position = position_of(index, &row);
	return 0;
}

/* This and cs_scan_step() are many tiny steps, and are much faster with all of those inlined. */
__attribute__((flatten)) int cs_index_find_hashed(const struct cs_index *index, uint64_t dir,
						  struct cs_bytes name, uint64_t hash,
						  struct cs_entry *out)
{
	return find(index, dir, name, hash, out, NULL);
}

int cs_index_find(const struct cs_index *index, uint64_t dir, const char *name, size_t length,
		  struct cs_entry *out)
{
	const struct cs_bytes bytes = { .data = name, .length = length };

	return cs_index_find_hashed(index, dir, bytes, cs_child_id(dir, name, length), out);
}

int cs_index_locate(const struct cs_index *index, const char *path, struct cs_entry *out,
		    uint64_t *position)
{
	uint64_t dir = CS_ROOT_ID;
	struct cs_bytes name;
	int rc;

	/* A directory's id follows from its path, so only the last name has to be looked up. */
	for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
		dir = cs_child_id(dir, path, slash - path);
		path = slash + 1;
	}
	name = (struct cs_bytes){ .data = path, .length = strlen(path) };
	rc = find(index, dir, name, cs_child_id(dir, name.data, name.length), out, position);
	if (rc < 0)
		*position = 0;
	return rc;
}

/* Makes a row that is no removal the scan's current one, and returns 1. */
static int load_row(struct cs_scan *scan, const struct cs_block_row *row)
{
	scan->dir = row->dir;
	scan->position = position_of(scan->index, row);
	scan->name = cs_block_row_name(row, scan->name_buffer);
	if (row->type == CS_STORED_HEADER) {
		scan->dir_path = cs_block_row_target(row);
		return 1;
	}
	cs_block_row_entry(row, &scan->entry);
	if (row->type == CS_STORED_SUBDIRECTORY)
		scan->entry.id = cs_child_id(row->dir, scan->name.data, scan->name.length);
	return 1;
}

/* Compares the keys of the two layers' next rows. A layer that has ended comes last. */
static int compare_layers(struct cs_scan *scan)
{
	const struct cs_block_row *base = &scan->base.row, *delta = &scan->delta.row;

	if (scan->delta.rc == 0)
		return -1;
	if (scan->base.rc == 0)
		return 1;
	if (base->dir != delta->dir)
		return base->dir < delta->dir ? -1 : 1;
	return cs_block_row_compare(base, delta->dir, cs_block_row_name(delta, scan->name_buffer));
}

static void move_past_key(struct cs_scan *scan)
{
	if (scan->comparison <= 0)
		scan->base.rc = cs_layer_next(&scan->base.row, &scan->index->base);
	if (scan->comparison >= 0)
		scan->delta.rc = cs_layer_next(&scan->delta.row, &scan->index->delta);
}

/* Loads the lowest key that either layer is at, or the next one that has not been removed. */
static int merge_layers(struct cs_scan *scan)
{
	for (;;) {
		const struct cs_block_row *row;

		if (scan->base.rc < 0 || scan->delta.rc < 0)
			return -EBADMSG;
		if (scan->base.rc == 0 && scan->delta.rc == 0)
			return 0;
		scan->comparison = compare_layers(scan);
		row = scan->comparison < 0 ? &scan->base.row : &scan->delta.row;
		if (!cs_stored_is_removal(row->type))
			return load_row(scan, row);
		move_past_key(scan);
	}
}

int cs_scan_seek(struct cs_scan *scan, const struct cs_index *index, uint64_t dir,
		 struct cs_bytes name)
{
	scan->index = index;
	if (index->version == CS_VERSION_1)
		return cs_index_v1_seek(scan, dir, name);
	scan->base.rc = cs_layer_seek(&scan->base.row, &index->base, dir, name);
	scan->delta.rc = 0;
	if (cs_index_has_delta(index))
		scan->delta.rc = cs_layer_seek(&scan->delta.row, &index->delta, dir, name);
	return merge_layers(scan);
}

__attribute__((flatten)) int cs_scan_step(struct cs_scan *scan)
{
	if (scan->index->version == CS_VERSION_1)
		return cs_index_v1_step(scan);
	move_past_key(scan);
	return merge_layers(scan);
}

int cs_scan_peek(struct cs_scan *scan, const struct cs_index *index, uint64_t position)
{
	const struct cs_layer *layer = &index->base;
	uint64_t offset = position - POSITION_MIN;
	struct cs_block_row row;

	scan->index = index;
	if (index->version == CS_VERSION_1)
		return cs_index_v1_peek(scan, position);
	if (cs_index_has_delta(index) && offset >= layer->length) {
		layer = &index->delta;
		offset -= layer->tree.map - index->map;
	}
	if (cs_layer_row_at(&row, layer, offset) < 0 || cs_stored_is_removal(row.type))
		return -EINVAL;
	return load_row(scan, &row);
}

/*
 * Finishes a move of a scan, given its result `rc`. It goes past any directory's header, to the
 * name that follows. Returns as cs_scan_next() does.
 */
static int stop_at_name(struct cs_scan *scan, int rc)
{
	for (; rc > 0; rc = cs_scan_step(scan)) {
		if (scan->only_dir && scan->dir != scan->only_dir)
			return 0;
		if (scan->name.length > 0)
			return 1;
	}
	return rc;
}

int cs_scan_all(struct cs_scan *scan, const struct cs_index *index)
{
	scan->only_dir = 0;
	scan->dir_path = no_name;
	/* The root has the lowest id of any directory. */
	return stop_at_name(scan, cs_scan_seek(scan, index, CS_ROOT_ID, no_name));
}

int cs_scan_from(struct cs_scan *scan, const struct cs_index *index, const char *path)
{
	uint64_t dir = CS_ROOT_ID;
	struct cs_bytes name;

	for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
		dir = cs_child_id(dir, path, slash - path);
		path = slash + 1;
	}
	name = (struct cs_bytes){ .data = path, .length = MIN(strlen(path), NAME_MAX) };
	scan->only_dir = 0;
	scan->dir_path = no_name;
	return stop_at_name(scan, cs_scan_seek(scan, index, dir, name));
}

int cs_scan_dir(struct cs_scan *scan, const struct cs_index *index, uint64_t dir, uint64_t position)
{
	int rc;

	scan->only_dir = dir;
	if (position == 0)
		return stop_at_name(scan, cs_scan_seek(scan, index, dir, no_name));
	rc = cs_scan_peek(scan, index, position);
	if (rc < 0)
		return rc;
	return stop_at_name(scan, cs_scan_seek(scan, index, scan->dir, scan->name));
}

int cs_scan_next(struct cs_scan *scan)
{
	return stop_at_name(scan, cs_scan_step(scan));
}

uint64_t cs_scan_tell(const struct cs_scan *scan)
{
	return scan->position;
}
