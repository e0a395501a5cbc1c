#include "cachestore/indexer/merge.h"

#include <errno.h>
#include <stdio.h>

#include "cachestore/indexer/annotator.h"

/* The listing's side. It reads one item ahead, to choose among those with the same key. */
struct side {
	struct cs_sorter *sorter;
	struct cs_clashes *clashes;
	struct cs_bytes key, value;
	struct cs_bytes next_key, next_value;
	int next; /* the sorter's result for those */
	char copy[CS_SORTER_ITEM_MAX];
	char dir[PATH_MAX]; /* the path of the directory whose names these are */
};

static void take_next(struct side *side)
{
	char *rest = mempcpy(side->copy, side->next_key.data, side->next_key.length);

	memcpy(rest, side->next_value.data, side->next_value.length);
	side->key = (struct cs_bytes){ side->copy, side->next_key.length };
	side->value = (struct cs_bytes){ rest, side->next_value.length };
}

static int rank(const struct cs_entry *entry)
{
	return !S_ISDIR(entry->mode) ? 0 : entry->flags & CS_ENTRY_IMPLIED ? 1 : 2;
}

static void report_loss(const struct side *side, const struct cs_entry *loser,
			const struct cs_entry *winner)
{
	char path[PATH_MAX + NAME_MAX + 1];

	if (!side->clashes || S_ISDIR(loser->mode))
		return;
	snprintf(path, sizeof(path), "%s%s%.*s", side->dir, *side->dir ? "/" : "",
		 (int)(side->key.length - CS_KEY_HEAD), side->key.data + CS_KEY_HEAD);
	side->clashes->lost(side->clashes, path, loser, winner);
}

/* Keeps the better of the current item and the next, whatever order they were added in. */
static int choose(struct side *side)
{
	int order = cs_bytes_compare(side->next_value, side->value);
	struct cs_entry kept, next;

	if (order == 0)
		return 0;
	if (side->key.length == CS_KEY_HEAD)
		return -ENOTUNIQ;
	if (cs_entry_decode(&kept, side->value.data, side->value.length) < 0 ||
	    cs_entry_decode(&next, side->next_value.data, side->next_value.length) < 0)
		return -EBADMSG;
	if (rank(&next) != rank(&kept))
		order = rank(&next) - rank(&kept);
	else if (next.shard != kept.shard)
		order = next.shard > kept.shard ? 1 : -1;
	else if (next.id != kept.id)
		order = next.id > kept.id ? 1 : -1;
	else if (next.locator != kept.locator)
		order = next.locator > kept.locator ? 1 : -1;
	report_loss(side, order > 0 ? &kept : &next, order > 0 ? &next : &kept);
	if (order > 0)
		take_next(side);
	return 0;
}

static int read_ahead(struct side *side)
{
	return side->next = cs_sorter_next(side->sorter, &side->next_key, &side->next_value);
}

static int advance(struct side *side)
{
	int rc = 0;

	if (side->next <= 0)
		return side->next;
	take_next(side);
	if (side->key.length == CS_KEY_HEAD)
		*(char *)mempcpy(side->dir, side->value.data, side->value.length) = '\0';
	while (rc == 0 && read_ahead(side) > 0 && cs_bytes_compare(side->next_key, side->key) == 0)
		rc = choose(side);
	return rc < 0 ? rc : 1;
}

int cs_merge(const struct cs_merge_input *input,
	     int (*visit)(const struct cs_merge_row *row, void *arg), void *arg)
{
	const struct cs_index *old = input->old;
	struct side side = { .sorter = input->listing,
			     .clashes = input->clashes,
			     .key = { "", 0 } };
	struct cs_btree_cursor cursor;
	int rc = cs_sorter_rewind(input->listing), listed, indexed;

	if (rc < 0)
		return rc;
	indexed = old ? cs_btree_seek(&cursor, &old->tree, side.key) : 0;
	read_ahead(&side);
	listed = advance(&side);
	while (listed >= 0 && indexed >= 0 && (listed || indexed)) {
		int order = listed && indexed ? cs_bytes_compare(side.key, cursor.key)
					      : indexed - listed;
		struct cs_merge_row row = { .key = order <= 0 ? side.key : cursor.key };

		if (order <= 0)
			row.listed = side.value;
		if (order >= 0)
			row.indexed = cursor.value;
		rc = input->annotator ? cs_annotator_apply(input->annotator, &row) : 0;
		if (rc == 0)
			rc = visit(&row, arg);
		if (rc < 0)
			return rc;
		if (order <= 0)
			listed = advance(&side);
		if (order >= 0)
			indexed = cs_btree_next(&cursor);
	}
	return listed < 0 ? listed : indexed;
}
