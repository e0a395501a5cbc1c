/* Finds how a listing differs from the previous index. */
#include "cachestore/indexer/compare.h"

#include <errno.h>
#include <sys/param.h>

/* Whether the records agree in all that a listing says. Ids and aliases are the index's own. */
static bool same_record(struct cs_entry indexed, const struct cs_entry *listed,
			struct cs_bytes bytes)
{
	char record[CS_RECORD_MAX];

	indexed.id = listed->id;
	indexed.flags &= ~CS_ENTRY_ALIAS;
	return cs_entry_encode(&indexed, record) == bytes.length &&
	       memcmp(record, bytes.data, bytes.length) == 0;
}

/* The key says that it is the same version, whatever else the source tells of it. */
static bool same_shard(const struct cs_merge_row *row)
{
	struct cs_entry listed, indexed;

	return cs_entry_decode(&listed, row->listed.data, row->listed.length) == 0 &&
	       cs_entry_decode(&indexed, row->indexed.data, row->indexed.length) == 0 &&
	       listed.id == indexed.id && listed.shard == indexed.shard;
}

/* Returns an enum cs_change, or an error. A side that lacks the name is given a directory. */
static int change_in(const struct cs_merge_row *row, struct cs_entry *listed,
		     struct cs_entry *indexed)
{
	*listed = *indexed = (struct cs_entry){ .mode = S_IFDIR };
	if ((row->listed.data && cs_entry_decode(listed, row->listed.data, row->listed.length)) ||
	    (row->indexed.data && cs_entry_decode(indexed, row->indexed.data, row->indexed.length)))
		return -EBADMSG;
	if (S_ISDIR(indexed->mode))
		return S_ISDIR(listed->mode) ? CS_CHANGE_NONE : CS_CHANGE_ADDED;
	if (S_ISDIR(listed->mode))
		return CS_CHANGE_REMOVED;
	if (row->is_rewritten || !cs_entry_same_version(listed, indexed))
		return CS_CHANGE_CHANGED;
	return CS_CHANGE_NONE;
}

static int compare_row(const struct cs_merge_row *row, void *arg)
{
	struct cs_entry listed, indexed;
	struct cs_changes *changes = arg;
	int change;

	if (row->key.length == CS_KEY_HEAD)
		return 0;
	if (cs_key_is_shard(row->key)) {
		changes->any |= !row->listed.data || !row->indexed.data || !same_shard(row);
		return 0;
	}
	change = change_in(row, &listed, &indexed);
	if (change < 0)
		return change;
	if (change != CS_CHANGE_NONE || !row->listed.data || !row->indexed.data ||
	    !same_record(indexed, &listed, row->listed))
		changes->any = true;
	changes->names += row->listed.data && cs_key_dir(row->key) != 0;
	changes->added += change == CS_CHANGE_ADDED;
	changes->changed += change == CS_CHANGE_CHANGED;
	changes->removed += change == CS_CHANGE_REMOVED;
	return 0;
}

struct differing {
	struct cs_differences *differences;
	char path[PATH_MAX + NAME_MAX + 1];
	char *name; /* in that, after the path of the directory whose names these are */
};

static int differ_row(const struct cs_merge_row *row, void *arg)
{
	const struct cs_bytes name = cs_key_name(row->key),
			      dir = row->listed.data ? row->listed : row->indexed;
	struct differing *differing = arg;
	struct cs_entry listed, indexed;
	int change;

	if (name.length == 0) {
		differing->name = mempcpy(differing->path, dir.data, MIN(dir.length, PATH_MAX - 1));
		if (dir.length > 0)
			*differing->name++ = '/';
		return 0;
	}
	change = cs_key_dir(row->key) == 0 ? CS_CHANGE_NONE : change_in(row, &listed, &indexed);
	if (change > CS_CHANGE_NONE) {
		*(char *)mempcpy(differing->name, name.data, MIN(name.length, NAME_MAX)) = '\0';
		differing->differences->found(differing->differences, differing->path, change);
	}
	return MIN(change, 0);
}

int cs_compare_report(const struct cs_merge_input *input, struct cs_differences *differences)
{
	struct differing differing = { differences };

	differing.name = differing.path;
	return cs_merge(input, differ_row, &differing);
}

int cs_compare_count(const struct cs_merge_input *input, struct cs_changes *out)
{
	*out = (struct cs_changes){ 0 };
	return cs_merge(input, compare_row, out);
}
