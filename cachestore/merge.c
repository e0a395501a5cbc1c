#include "cachestore/merge.h"

#include <errno.h>

/* The listing's side. It keeps a copy of its item, to tell repeats. */
struct side {
	struct cs_sorter *sorter;
	struct cs_bytes key, value;
	char copy[CS_SORTER_ITEM_MAX];
};

static int advance(struct side *side)
{
	struct cs_bytes key, value;
	int rc;

	while ((rc = cs_sorter_next(side->sorter, &key, &value)) > 0) {
		if (cs_bytes_compare(key, side->key) != 0) {
			char *rest = mempcpy(side->copy, key.data, key.length);

			memcpy(rest, value.data, value.length);
			side->key = (struct cs_bytes){ side->copy, key.length };
			side->value = (struct cs_bytes){ rest, value.length };
			break;
		}
		if (key.length == CS_KEY_HEAD && cs_bytes_compare(value, side->value) != 0)
			return -ENOTUNIQ;
	}
	return rc;
}

int cs_merge(struct cs_sorter *listing, const struct cs_index *old,
	     int (*visit)(const struct cs_merge_row *row, void *arg), void *arg)
{
	struct side side = { .sorter = listing, .key = { "", 0 } };
	struct cs_btree_cursor cursor;
	int rc = cs_sorter_rewind(listing), listed, indexed;

	if (rc < 0)
		return rc;
	indexed = old ? cs_btree_seek(&cursor, &old->tree, side.key) : 0;
	listed = advance(&side);
	while (listed >= 0 && indexed >= 0 && (listed || indexed)) {
		int order = listed && indexed ? cs_bytes_compare(side.key, cursor.key)
					      : indexed - listed;
		struct cs_merge_row row = { .key = order <= 0 ? side.key : cursor.key };

		if (order <= 0)
			row.listed = side.value;
		if (order >= 0)
			row.indexed = cursor.value;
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
