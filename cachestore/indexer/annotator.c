#include "cachestore/indexer/annotator.h"

#include <string.h>

static bool is_replaced(const struct cs_dirty_set *dirty, struct cs_bytes path)
{
	const char *end = path.data + path.length, *name = path.data;
	uint64_t id = CS_ROOT_ID;

	while (!cs_dirty_set_has_exactly(dirty, cs_dirty_set_replaced_key(id))) {
		const char *slash;

		if (name >= end)
			return false;
		slash = memchr(name, '/', end - name) ?: end;
		id = cs_child_id(id, name, slash - name);
		name = slash + 1;
	}
	return true;
}

static bool is_marked(const struct cs_annotator *annotator, struct cs_bytes key,
		      const struct cs_entry *entry)
{
	const struct cs_dirty_set *dirty = annotator->dirty;
	const struct cs_bytes name = cs_key_name(key);

	if (!cs_dirty_set_any(dirty))
		return false;
	return annotator->dir_is_replaced ||
	       cs_dirty_set_has_exactly(dirty, cs_dirty_set_inode_key(entry->ino)) ||
	       cs_dirty_set_has_exactly(dirty,
					cs_child_id(cs_key_dir(key), name.data, name.length));
}

/*
 * A table that has overflowed does not say which files are being written. But each shows a new time
 * from its first write on, so every version that is new meanwhile is fetched once more afterwards.
 */
static void review_file(const struct cs_annotator *annotator, struct cs_merge_row *row,
			struct cs_entry *entry)
{
	struct cs_entry old = { 0 };
	bool is_new, was_unsettled;

	if (row->indexed.data)
		cs_entry_decode(&old, row->indexed.data, row->indexed.length);
	is_new = !cs_entry_same_version(entry, &old);
	was_unsettled = old.flags & CS_ENTRY_UNSETTLED;

	if (annotator->ticket)
		row->is_rewritten = was_unsettled || is_marked(annotator, row->key, entry);
	if ((is_new || was_unsettled) &&
	    cs_dirty_set_overflows(annotator->dirty, annotator->ticket))
		entry->flags |= CS_ENTRY_UNSETTLED;
}

int cs_annotator_apply(struct cs_annotator *annotator, struct cs_merge_row *row)
{
	struct cs_entry entry;
	int rc;

	if (!row->listed.data || cs_key_is_shard(row->key))
		return 0;
	if (row->key.length == CS_KEY_HEAD) {
		cs_kinds_enter(annotator->kinds, row->listed);
		annotator->dir_is_replaced = is_replaced(annotator->dirty, row->listed);
		return 0;
	}
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc < 0)
		return rc;
	if (cs_key_dir(row->key) == 0
		    ? cs_kinds_root_is_bulk(annotator->kinds)
		    : cs_kinds_is_bulk(annotator->kinds, cs_key_name(row->key), &entry))
		entry.flags |= CS_ENTRY_BULK;
	if (S_ISREG(entry.mode))
		review_file(annotator, row, &entry);
	row->listed =
		(struct cs_bytes){ annotator->record, cs_entry_encode(&entry, annotator->record) };
	return 0;
}
