/*
 * Scans the index for members that are not cached, and sorts them by shard and position. A struct
 * cs_members is just that sorter.
 */
#include "cachestore/write/missing_members.h"

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/key.h"
#include "cachestore/util/sorter.h"
#include "cachestore/write/slot_update.h"

#define SORT_MEMORY (64 << 20)

bool cs_shard_any(const struct cs_index *index)
{
	struct cs_btree_cursor cursor;
	char key[CS_KEY_MAX];

	return cs_btree_seek(&cursor, &index->tree, cs_key_shard(key, 0)) > 0 &&
	       cursor.key.length >= CS_KEY_HEAD && cs_key_is_shard(cursor.key);
}

static int add_member(struct cs_sorter *sorter, const struct cs_scan *scan)
{
	const struct cs_entry *entry = &scan->entry;
	const uint64_t key[] = { htobe64(entry->shard), htobe64(entry->locator) };
	const struct cs_member member = { entry->shard, entry->locator, entry->size,
					  cs_scan_tell(scan) };

	return cs_sorter_add(sorter, (struct cs_bytes){ (const char *)key, sizeof(key) },
			     (struct cs_bytes){ (const char *)&member, sizeof(member) });
}

static int sort_members(struct cs_sorter *sorter, const struct cs_index *index,
			const struct cs_slots *slots, const struct cs_id_set *only)
{
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan))
		if (scan.entry.shard && cs_slots_is_uncached(slots, &scan.entry) &&
		    (!only || cs_id_set_has(only, scan.entry.id)) &&
		    (rc = add_member(sorter, &scan)) < 0)
			break;
	return rc < 0 ? rc : cs_sorter_rewind(sorter);
}

int cs_members_open(struct cs_members **out, const struct cs_index *index,
		    const struct cs_slots *slots, const struct cs_id_set *only)
{
	struct cs_sorter *sorter = NULL;
	char dir[CS_PATH_MAX];
	int rc = cs_sorter_open(&sorter, cs_path(dir, "%s/" CS_DIR_SCRATCH, slots->dataset->dir),
				SORT_MEMORY);

	if (rc == 0)
		rc = sort_members(sorter, index, slots, only);
	if (rc < 0)
		cs_sorter_close(sorter);
	else
		*out = (struct cs_members *)sorter;
	return rc;
}

void cs_members_close(struct cs_members *members)
{
	cs_sorter_close((struct cs_sorter *)members);
}

int cs_members_rewind(struct cs_members *members)
{
	return cs_sorter_rewind((struct cs_sorter *)members);
}

int cs_members_next(struct cs_members *members, struct cs_member *out)
{
	struct cs_bytes key, value;
	int rc = cs_sorter_next((struct cs_sorter *)members, &key, &value);

	if (rc > 0)
		memcpy(out, value.data, sizeof(*out));
	return rc;
}
