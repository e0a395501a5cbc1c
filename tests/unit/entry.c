#include "cachestore/host/read/entry.h"

#include "cachestore/host/base/format.h"
#include "tests/unit/support.h"

static const struct cs_entry file = {
	.id = 7,
	.size = UINT64_C(5) << 40,
	.mtime = { -86400, 999999999 },
	.mode = S_IFREG | 04751,
	.uid = 4000000000,
	.gid = 12,
	.flags = CS_ENTRY_ALIAS,
	.dev = UINT64_MAX - 1,
	.ino = UINT64_MAX - 2,
	.blocks = 13,
	.ctime = { INT64_C(1) << 40, 1 },
	.nlink = 3,
};

static void assert_is_file(const struct cs_entry *found)
{
	cr_assert(cs_entry_same_version(found, &file));
	cr_assert(found->id == file.id && found->mode == file.mode && found->flags == file.flags);
	cr_assert(found->uid == file.uid && found->gid == file.gid && found->dev == file.dev);
	cr_assert(found->blocks == file.blocks && found->nlink == file.nlink && !found->target);
}

Test(entry, a_record_keeps_every_field)
{
	char record[CS_RECORD_MAX];
	struct cs_entry found;

	cr_assert_eq(cs_entry_decode(&found, record, cs_entry_encode(&file, record)), 0);
	assert_is_file(&found);
}

Test(entry, a_record_keeps_the_longest_link_target)
{
	char record[CS_RECORD_MAX], target[PATH_MAX - 1];
	struct cs_entry link = file, found;

	random_fill(target, sizeof(target));
	link.mode = S_IFLNK | 0777;
	link.target = target;
	link.target_length = sizeof(target);
	cr_assert_eq(cs_entry_decode(&found, record, cs_entry_encode(&link, record)), 0);
	cr_assert_eq(found.target_length, sizeof(target));
	cr_assert_arr_eq(found.target, target, sizeof(target));
}

Test(entry, a_field_with_an_unknown_tag_is_skipped)
{
	const struct cs_disk_field field = { .tag = 999, .length = 4 };
	char record[CS_RECORD_MAX], *end = record + cs_entry_encode(&file, record);
	struct cs_entry found;

	end = mempcpy(mempcpy(end, &field, sizeof(field)), "etag", field.length);
	cr_assert_eq(cs_entry_decode(&found, record, end - record), 0);
	assert_is_file(&found);
}

Test(entry, a_record_that_is_cut_within_a_field_is_damaged)
{
	char record[CS_RECORD_MAX];
	size_t whole = cs_entry_encode(&file, record);
	struct cs_entry found;

	for (size_t length = 0; length < whole; length++)
		cr_assert_eq(cs_entry_decode(&found, record, length),
			     length == sizeof(struct cs_disk_record) ? 0 : -EBADMSG, "%zu", length);
}

Test(entry, a_link_without_a_target_and_a_device_are_damaged)
{
	const struct cs_entry entries[] = { { .mode = S_IFLNK }, { .mode = S_IFCHR }, { 0 } };
	char record[CS_RECORD_MAX];
	struct cs_entry found;

	for (size_t i = 0; i < COUNT_OF(entries); i++)
		cr_assert_eq(cs_entry_decode(&found, record, cs_entry_encode(&entries[i], record)),
			     -EBADMSG);
}

Test(entry, a_version_is_the_kind_size_times_and_inode)
{
	struct cs_entry others[] = { file, file, file, file, file };

	others[0].mode = S_IFLNK | 04751;
	others[1].size++;
	others[2].mtime.tv_nsec--;
	others[3].ctime.tv_nsec++;
	others[4].ino++;
	for (size_t i = 0; i < COUNT_OF(others); i++)
		cr_assert_not(cs_entry_same_version(&file, &others[i]), "%zu", i);
}

Test(entry, a_version_outlasts_a_remount)
{
	struct cs_entry remounted = file;

	remounted.dev++;
	cr_assert(cs_entry_same_version(&file, &remounted));
	remounted.ino++;
	remounted.flags |= CS_ENTRY_LOOSE_INODE;
	cr_assert(cs_entry_same_version(&file, &remounted));
}

Test(entry, only_the_first_name_of_a_file_with_content_has_bytes)
{
	cr_assert(cs_entry_has_bytes(&(struct cs_entry){ .mode = S_IFREG, .size = 1 }));
	cr_assert_not(cs_entry_has_bytes(&(struct cs_entry){ .mode = S_IFREG }));
	cr_assert_not(cs_entry_has_bytes(&(struct cs_entry){ .mode = S_IFDIR, .size = 1 }));
	cr_assert_not(cs_entry_has_bytes(&file));
}
