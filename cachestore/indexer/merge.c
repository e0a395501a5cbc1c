/*
 * Joins a sorted listing with the previous index, key by key.
 *
 * The index has each key once, but the listing may have a key several times: a directory may be
 * both listed and implied by a path, and two shards may have a member with the same path. So the
 * listing is read through a cursor that keeps one entry for each key. That cursor also brings
 * together the listing's two parts: the sorter's items, and the names that were noted as unchanged.
 */
#include "cachestore/indexer/merge.h"

#include <errno.h>
#include <stdio.h>

#include "cachestore/indexer/annotator.h"
#include "cachestore/read/index_rows.h"

/* The two parts of a listing. Each `rc` is 1 while that part is on an item, and 0 at its end. */
struct parts {
	struct cs_sorter *sorter;
	struct cs_bytes sorter_key, sorter_value;
	struct cs_unchanged_rows unchanged;
	int sorter_rc, unchanged_rc;
	bool is_on_unchanged; /* the lower of the two items is the unchanged one */
};

/* Reads the listing one item ahead, so that it can choose among the items that share a key. */
struct listing_cursor {
	struct parts parts;
	struct cs_clashes *clashes;

	/* The current item is a copy, because reading ahead invalidates the original. */
	struct cs_bytes key, value;
	char copy[CS_SORTER_ITEM_MAX];
	char dir_path[PATH_MAX]; /* of the directory that the current item is in */

	struct cs_bytes next_key, next_value;
	int next_rc; /* 1 if there is such an item, 0 at the end, or an error */
};

/* Of two entries with the same path, the one with the higher rank wins. */
enum rank {
	RANK_FILE,
	RANK_IMPLIED_DIR,
	RANK_LISTED_DIR,
};

static enum cs_row_type row_type_of(struct cs_bytes key)
{
	if (key.length == CS_KEY_HEAD)
		return CS_ROW_DIR_HEADER;
	if (cs_key_is_shard(key))
		return CS_ROW_SHARD;
	return cs_key_dir(key) == 0 ? CS_ROW_ROOT : CS_ROW_NAME;
}

/* Gets the lower of the two parts' items. Returns 1 if there is one, 0 at the end, or an error. */
static int lower_item(struct parts *parts, struct cs_bytes *key, struct cs_bytes *value)
{
	if (parts->sorter_rc < 0)
		return parts->sorter_rc;
	if (parts->unchanged_rc < 0)
		return parts->unchanged_rc;
	parts->is_on_unchanged = parts->unchanged_rc > 0;
	if (parts->is_on_unchanged && parts->sorter_rc > 0)
		parts->is_on_unchanged =
			cs_bytes_compare(parts->unchanged.key, parts->sorter_key) <= 0;
	if (parts->is_on_unchanged) {
		*key = parts->unchanged.key;
		*value = parts->unchanged.value;
		return 1;
	}
	*key = parts->sorter_key;
	*value = parts->sorter_value;
	return parts->sorter_rc;
}

static void read_ahead(struct listing_cursor *cursor)
{
	struct parts *parts = &cursor->parts;

	if (parts->is_on_unchanged)
		parts->unchanged_rc = cs_unchanged_rows_next(&parts->unchanged);
	else
		parts->sorter_rc =
			cs_sorter_next(parts->sorter, &parts->sorter_key, &parts->sorter_value);
	cursor->next_rc = lower_item(parts, &cursor->next_key, &cursor->next_value);
}

/* Reads ahead to the listing's first item. The cursor must be zeroed. */
static int start_listing(struct listing_cursor *cursor, const struct cs_merge_input *input)
{
	struct parts *parts = &cursor->parts;
	const int rc = cs_sorter_rewind(input->listing);

	if (rc < 0)
		return rc;
	cursor->clashes = input->clashes;
	parts->sorter = input->listing;
	parts->unchanged_rc = cs_unchanged_rows_first(&parts->unchanged, input->unchanged);
	read_ahead(cursor);
	return 0;
}

/* Makes the item that was read ahead the current one. */
static void take_next(struct listing_cursor *cursor)
{
	char *value = mempcpy(cursor->copy, cursor->next_key.data, cursor->next_key.length);

	memcpy(value, cursor->next_value.data, cursor->next_value.length);
	cursor->key = (struct cs_bytes){ .data = cursor->copy, .length = cursor->next_key.length };
	cursor->value = (struct cs_bytes){ .data = value, .length = cursor->next_value.length };
}

static enum rank rank_of(const struct cs_entry *entry)
{
	if (!S_ISDIR(entry->mode))
		return RANK_FILE;
	return (entry->flags & CS_ENTRY_IMPLIED) ? RANK_IMPLIED_DIR : RANK_LISTED_DIR;
}

/* Returns whether `a` wins over `b`, which has the same path, or `on_tie` if neither is better. */
static bool wins_over(const struct cs_entry *a, const struct cs_entry *b, bool on_tie)
{
	if (rank_of(a) != rank_of(b))
		return rank_of(a) > rank_of(b);
	/* A file that is not a member has a shard of 0, so any member wins over it. */
	if (a->shard != b->shard)
		return a->shard > b->shard;
	/* In a listing, a member's id is its number in its shard. */
	if (a->id != b->id)
		return a->id > b->id;
	if (a->locator != b->locator)
		return a->locator > b->locator;
	return on_tie;
}

static void report_clash(const struct listing_cursor *cursor, const struct cs_entry *loser,
			 const struct cs_entry *winner)
{
	const struct cs_bytes name = cs_key_name(cursor->key);
	const char *slash = *cursor->dir_path ? "/" : "";
	char path[PATH_MAX + NAME_MAX + 1];

	if (!cursor->clashes || S_ISDIR(loser->mode))
		return;
	snprintf(path, sizeof(path), "%s%s%.*s", cursor->dir_path, slash, (int)name.length,
		 name.data);
	cursor->clashes->lost(cursor->clashes, path, loser, winner);
}

/*
 * Keeps the better of the current item and the next, which have the same key. Their bytes settle a
 * tie, so the result never depends on the order in which they were added.
 */
static int resolve_clash(struct listing_cursor *cursor)
{
	const int comparison = cs_bytes_compare(cursor->next_value, cursor->value);
	struct cs_entry current, next;

	if (comparison == 0)
		return 0;
	/* Two different paths have hashed to the same directory id. */
	if (row_type_of(cursor->key) == CS_ROW_DIR_HEADER)
		return -ENOTUNIQ;
	if (cs_entry_decode(&current, cursor->value.data, cursor->value.length) < 0)
		return -EBADMSG;
	if (cs_entry_decode(&next, cursor->next_value.data, cursor->next_value.length) < 0)
		return -EBADMSG;
	if (wins_over(&next, &current, comparison > 0)) {
		report_clash(cursor, &current, &next);
		take_next(cursor);
	} else {
		report_clash(cursor, &next, &current);
	}
	return 0;
}

/* Moves to the listing's next key. Returns 1 if there is one, 0 at the end, or an error. */
static int advance_listing(struct listing_cursor *cursor)
{
	if (cursor->next_rc <= 0)
		return cursor->next_rc;
	take_next(cursor);
	if (row_type_of(cursor->key) == CS_ROW_DIR_HEADER) {
		memcpy(cursor->dir_path, cursor->value.data, cursor->value.length);
		cursor->dir_path[cursor->value.length] = '\0';
	}
	read_ahead(cursor);
	while (cursor->next_rc > 0 && cs_bytes_compare(cursor->next_key, cursor->key) == 0) {
		const int rc = resolve_clash(cursor);

		if (rc < 0)
			return rc;
		read_ahead(cursor);
	}
	return 1;
}

/* The two sides of a merge. Each `rc` is 1 while its cursor is on an item, and 0 at its end. */
struct sides {
	struct listing_cursor listing;
	struct cs_index_rows index;
	int listing_rc, index_rc;
};

/* Returns whether a side has an item left, and neither side has failed. */
static bool has_row(const struct sides *sides)
{
	if (sides->listing_rc < 0 || sides->index_rc < 0)
		return false;
	return sides->listing_rc > 0 || sides->index_rc > 0;
}

/* Makes the row for the lower of the two current keys. */
static struct cs_merge_row current_row(const struct sides *sides)
{
	bool is_listed = sides->listing_rc > 0;
	bool is_indexed = sides->index_rc > 0;
	struct cs_merge_row row = { 0 };

	if (is_listed && is_indexed) {
		const int comparison = cs_bytes_compare(sides->listing.key, sides->index.key);

		is_listed = comparison <= 0;
		is_indexed = comparison >= 0;
	}
	row.key = is_listed ? sides->listing.key : sides->index.key;
	row.type = row_type_of(row.key);
	if (is_listed)
		row.listed = sides->listing.value;
	if (is_indexed)
		row.indexed = sides->index.value;
	return row;
}

int cs_merge(const struct cs_merge_input *input,
	     int (*visit)(const struct cs_merge_row *row, void *arg), void *arg)
{
	const struct cs_bytes lowest_key = { .data = "", .length = 0 };
	struct sides sides = { 0 };
	int rc = start_listing(&sides.listing, input);

	if (rc < 0)
		return rc;
	if (input->old)
		sides.index_rc = cs_index_rows_seek(&sides.index, input->old, lowest_key);
	sides.listing_rc = advance_listing(&sides.listing);

	while (has_row(&sides)) {
		struct cs_merge_row row = current_row(&sides);

		rc = input->annotator ? cs_annotator_apply(input->annotator, &row) : 0;
		if (rc == 0)
			rc = visit(&row, arg);
		if (rc < 0)
			return rc;
		if (row.listed.data)
			sides.listing_rc = advance_listing(&sides.listing);
		if (row.indexed.data)
			sides.index_rc = cs_index_rows_next(&sides.index);
	}
	return sides.listing_rc < 0 ? sides.listing_rc : sides.index_rc;
}

bool cs_dir_path_next(struct cs_bytes *path, struct cs_bytes *name)
{
	const char *slash;

	if (path->length == 0)
		return false;
	*name = *path;
	slash = memchr(path->data, '/', path->length);
	if (!slash) {
		path->length = 0;
		return true;
	}
	name->length = slash - path->data;
	path->data = slash + 1;
	path->length -= name->length + 1;
	return true;
}
