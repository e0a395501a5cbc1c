/*
 * Scans the index for members that are not cached, and puts them through an external sort. The
 * index has them in the order of their names, which need not be their order in the shards.
 */
#include "cachestore/write/missing_members.h"

#include <errno.h>
#include <stdlib.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/key.h"
#include "cachestore/util/sorter.h"
#include "cachestore/write/slot_update.h"

#define SORT_MEMORY (64 << 20)

struct cs_missing_members {
	struct cs_sorter *sorter; /* each value is a struct cs_member */
};

bool cs_shard_any(const struct cs_index *index)
{
	char key[CS_KEY_MAX];
	struct cs_scan scan;

	/* The shards' records come right after the root's, and like it are in no directory. */
	if (cs_scan_seek(&scan, index, 0, cs_key_name(cs_key_root(key))) <= 0)
		return false;
	return cs_scan_step(&scan) > 0 && scan.dir == 0;
}

static int add_member(struct cs_sorter *sorter, const struct cs_scan *scan)
{
	const struct cs_member member = {
		.shard = scan->entry.shard,
		.locator = scan->entry.locator,
		.size = scan->entry.size,
		.position = cs_scan_tell(scan),
	};
	/* The sorter compares bytes, so the numbers in the sort key are big-endian. */
	const uint64_t numbers[] = { htobe64(member.shard), htobe64(member.locator) };
	const struct cs_bytes key = { .data = (const char *)numbers, .length = sizeof(numbers) };
	const struct cs_bytes value = { .data = (const char *)&member, .length = sizeof(member) };

	return cs_sorter_add(sorter, key, value);
}

static int sort_members(struct cs_sorter *sorter, const struct cs_index *index,
			const struct cs_slots *slots, const struct cs_id_set *only)
{
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, index); rc > 0; rc = cs_scan_next(&scan)) {
		if (!scan.entry.shard || !cs_slots_is_uncached(slots, &scan.entry))
			continue;
		if (only && !cs_id_set_has(only, scan.entry.id))
			continue;
		rc = add_member(sorter, &scan);
		if (rc < 0)
			break;
	}
	if (rc < 0)
		return rc;
	return cs_sorter_rewind(sorter);
}

int cs_missing_members_open(struct cs_missing_members **out, const struct cs_index *index,
			    const struct cs_slots *slots, const struct cs_id_set *only)
{
	struct cs_missing_members *members = calloc(1, sizeof(*members));
	char scratch[CS_PATH_MAX];
	int rc;

	if (!members)
		return -ENOMEM;
	cs_path(scratch, "%s/" CS_DIR_SCRATCH, slots->dataset->dir);
	rc = cs_sorter_open(&members->sorter, scratch, SORT_MEMORY);
	if (rc == 0)
		rc = sort_members(members->sorter, index, slots, only);
	if (rc < 0) {
		cs_missing_members_close(members);
		return rc;
	}
	*out = members;
	return 0;
}

void cs_missing_members_close(struct cs_missing_members *members)
{
	if (!members)
		return;
	cs_sorter_close(members->sorter);
	free(members);
}

int cs_missing_members_rewind(struct cs_missing_members *members)
{
	return cs_sorter_rewind(members->sorter);
}

int cs_missing_members_next(struct cs_missing_members *members, struct cs_member *out)
{
	struct cs_bytes key, value;
	const int rc = cs_sorter_next(members->sorter, &key, &value);

	if (rc > 0)
		memcpy(out, value.data, sizeof(*out));
	return rc;
}
