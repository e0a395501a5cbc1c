/*
 * Compares a listing with the previous index, by looking at each row of their merge.
 *
 * There are two levels of difference. A file is added, changed or removed if its bytes may be
 * affected, and those are what the user is told of. But any difference at all, such as a new mode
 * or a directory's time, means that a new index has to be published.
 */
#include "cachestore/indexer/compare.h"

#include <errno.h>
#include <sys/param.h>

/* The two records of a row. A side that lacks the name has a blank directory, which is no file. */
struct entry_pair {
	struct cs_entry listed, indexed;
};

static int decode_side(struct cs_entry *out, struct cs_bytes record)
{
	if (record.data)
		return cs_entry_decode(out, record.data, record.length);
	*out = (struct cs_entry){ .mode = S_IFDIR };
	return 0;
}

static int decode_pair(struct entry_pair *out, const struct cs_merge_row *row)
{
	const int rc = decode_side(&out->listed, row->listed);

	if (rc < 0)
		return rc;
	return decode_side(&out->indexed, row->indexed);
}

static enum cs_change change_of(const struct cs_merge_row *row, const struct entry_pair *pair)
{
	const bool was_file = !S_ISDIR(pair->indexed.mode);
	const bool is_file = !S_ISDIR(pair->listed.mode);

	if (!was_file)
		return is_file ? CS_CHANGE_ADDED : CS_CHANGE_NONE;
	if (!is_file)
		return CS_CHANGE_REMOVED;
	if (row->is_rewritten || !cs_entry_same_version(&pair->listed, &pair->indexed))
		return CS_CHANGE_CHANGED;
	return CS_CHANGE_NONE;
}

/* Returns whether both sides have the name, and agree in everything that a listing records. */
static bool is_same_record(const struct cs_merge_row *row, const struct entry_pair *pair)
{
	struct cs_entry indexed = pair->indexed;
	char record[CS_RECORD_MAX];
	size_t length;

	if (!row->listed.data || !row->indexed.data)
		return false;
	/* Ids and the flag for hard links are assigned only when an index is written. */
	indexed.id = pair->listed.id;
	indexed.flags &= ~CS_ENTRY_ALIAS;
	length = cs_entry_encode(&indexed, record);
	return length == row->listed.length && memcmp(record, row->listed.data, length) == 0;
}

/*
 * Returns whether both sides have the shard, with the same members. Its key already says that it is
 * the same version, so its other attributes at the source do not matter.
 */
static bool is_same_shard(const struct cs_merge_row *row)
{
	struct entry_pair pair;

	if (!row->listed.data || !row->indexed.data || decode_pair(&pair, row) < 0)
		return false;
	/* A shard's record has the number of its members in `id`, and its filters in `shard`. */
	return pair.listed.id == pair.indexed.id && pair.listed.shard == pair.indexed.shard;
}

static void count_change(struct cs_changes *changes, enum cs_change change)
{
	switch (change) {
	case CS_CHANGE_ADDED:
		changes->added++;
		break;
	case CS_CHANGE_CHANGED:
		changes->changed++;
		break;
	case CS_CHANGE_REMOVED:
		changes->removed++;
		break;
	case CS_CHANGE_NONE:
		break;
	}
}

static int count_row(const struct cs_merge_row *row, void *arg)
{
	struct cs_changes *changes = arg;
	struct entry_pair pair;
	enum cs_change change;
	int rc;

	if (row->type == CS_ROW_DIR_HEADER)
		return 0;
	if (row->type == CS_ROW_SHARD) {
		if (!is_same_shard(row))
			changes->any = true;
		return 0;
	}
	rc = decode_pair(&pair, row);
	if (rc < 0)
		return rc;
	change = change_of(row, &pair);
	count_change(changes, change);
	if (change != CS_CHANGE_NONE || !is_same_record(row, &pair))
		changes->any = true;
	if (row->type == CS_ROW_NAME && row->listed.data)
		changes->names++;
	return 0;
}

int cs_compare_count(const struct cs_merge_input *input, struct cs_changes *out)
{
	*out = (struct cs_changes){ 0 };
	return cs_merge(input, count_row, out);
}

struct reporter {
	struct cs_differences *differences;
	char path[PATH_MAX + NAME_MAX + 1];
	char *name; /* where a name goes in `path`, after the path of the current directory */
};

static void enter_directory(struct reporter *reporter, struct cs_bytes path)
{
	reporter->name = mempcpy(reporter->path, path.data, MIN(path.length, PATH_MAX - 1));
	if (path.length > 0)
		*reporter->name++ = '/';
}

static void report_name(struct reporter *reporter, struct cs_bytes name, enum cs_change change)
{
	char *end = mempcpy(reporter->name, name.data, MIN(name.length, NAME_MAX));

	*end = '\0';
	reporter->differences->found(reporter->differences, reporter->path, change);
}

static int report_row(const struct cs_merge_row *row, void *arg)
{
	struct reporter *reporter = arg;
	struct entry_pair pair;
	enum cs_change change;
	int rc;

	if (row->type == CS_ROW_DIR_HEADER)
		enter_directory(reporter, row->listed.data ? row->listed : row->indexed);
	if (row->type != CS_ROW_NAME)
		return 0;
	rc = decode_pair(&pair, row);
	if (rc < 0)
		return rc;
	change = change_of(row, &pair);
	if (change != CS_CHANGE_NONE)
		report_name(reporter, cs_key_name(row->key), change);
	return 0;
}

int cs_compare_report(const struct cs_merge_input *input, struct cs_differences *differences)
{
	struct reporter reporter = { .differences = differences };

	reporter.name = reporter.path;
	return cs_merge(input, report_row, &reporter);
}
