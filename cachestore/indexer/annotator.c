/*
 * Annotates the rows of a merge. It asks kinds.c whether a name is bulk, and the dirty set whether
 * a job has written it.
 */
#include "cachestore/indexer/annotator.h"

#include <string.h>

static bool has_replaced_mark(const struct cs_dirty_set *dirty, uint64_t dir_id)
{
	return cs_dirty_set_has_exactly(dirty, cs_dirty_set_replaced_key(dir_id));
}

/* Returns whether a job has replaced the directory at `path`, or any directory above it. */
static bool is_replaced(const struct cs_dirty_set *dirty, struct cs_bytes path)
{
	uint64_t id = CS_ROOT_ID;

	while (!has_replaced_mark(dirty, id)) {
		struct cs_bytes name;

		if (!cs_dir_path_next(&path, &name))
			return false;
		id = cs_child_id(id, name.data, name.length);
	}
	return true;
}

/* Returns whether a dirty mark covers a file: one on its directory, its inode or its name. */
static bool is_marked(const struct cs_annotator *annotator, struct cs_bytes key,
		      const struct cs_entry *entry)
{
	const struct cs_dirty_set *dirty = annotator->dirty;
	const struct cs_bytes name = cs_key_name(key);

	if (!cs_dirty_set_any(dirty))
		return false;
	if (annotator->dir_is_replaced)
		return true;
	if (cs_dirty_set_has_exactly(dirty, cs_dirty_set_inode_key(entry->ino)))
		return true;
	return cs_dirty_set_has_exactly(dirty,
					cs_child_id(cs_key_dir(key), name.data, name.length));
}

/*
 * Decides whether a regular file has to be fetched again because of a job's writes.
 *
 * A dirty set that has overflowed cannot say which files are being written. But such a file shows a
 * new time from its first write on. So each version that is new during an overflow is flagged as
 * unsettled, and the next listing that expires marks has it fetched once more.
 */
static void annotate_writes(const struct cs_annotator *annotator, struct cs_merge_row *row,
			    struct cs_entry *entry)
{
	struct cs_entry old = { 0 };
	bool is_new, was_unsettled;

	if (row->indexed.data)
		cs_entry_decode(&old, row->indexed.data, row->indexed.length);
	is_new = !cs_entry_same_version(entry, &old);
	was_unsettled = old.flags & CS_ENTRY_UNSETTLED;

	if (annotator->ticket != 0)
		row->is_rewritten = was_unsettled || is_marked(annotator, row->key, entry);
	if ((is_new || was_unsettled) &&
	    cs_dirty_set_overflows(annotator->dirty, annotator->ticket))
		entry->flags |= CS_ENTRY_UNSETTLED;
}

static bool is_bulk(struct cs_kinds *kinds, const struct cs_merge_row *row,
		    const struct cs_entry *entry)
{
	if (row->type == CS_ROW_ROOT)
		return cs_kinds_root_is_bulk(kinds);
	return cs_kinds_is_bulk(kinds, cs_key_name(row->key), entry);
}

int cs_annotator_apply(struct cs_annotator *annotator, struct cs_merge_row *row)
{
	struct cs_entry entry;
	int rc;

	if (!row->listed.data || row->type == CS_ROW_SHARD)
		return 0;
	if (row->type == CS_ROW_DIR_HEADER) {
		cs_kinds_enter(annotator->kinds, row->listed);
		annotator->dir_is_replaced = is_replaced(annotator->dirty, row->listed);
		return 0;
	}
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc < 0)
		return rc;
	if (is_bulk(annotator->kinds, row, &entry))
		entry.flags |= CS_ENTRY_BULK;
	if (S_ISREG(entry.mode))
		annotate_writes(annotator, row, &entry);
	row->listed.length = cs_entry_encode(&entry, annotator->record);
	row->listed.data = annotator->record;
	return 0;
}
