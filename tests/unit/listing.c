#include "cachestore/indexer/listing.h"

#include <sys/resource.h>

#include "cachestore/host/base/format.h"
#include "tests/unit/support.h"

TestSuite(listing, .init = sample_create, .fini = sample_remove);

static void assert_changes(struct cs_changes changes, uint64_t added, uint64_t changed,
			   uint64_t removed)
{
	cr_assert_eq(changes.added, added);
	cr_assert_eq(changes.changed, changed);
	cr_assert_eq(changes.removed, removed);
}

static void add_many(int count)
{
	char path[32];

	for (int i = 0; i < 100; i++) {
		sprintf(path, "%d", i);
		sample_add_dir(path);
	}
	for (int i = 0; i < count; i++) {
		sprintf(path, "%d/%d", i % 100, i);
		sample_add_file(path, i);
	}
}

Test(listing, every_name_of_a_listing_that_spills_gets_its_own_id)
{
	static bool taken[CS_SEGMENT_SLOTS + 2];
	const int count = CS_SEGMENT_SLOTS + 1;
	char path[32];

	add_many(count);
	assert_changes(sample_publish(), count, 0, 0);
	for (int i = 0; i < count; i++) {
		struct cs_entry entry;

		sprintf(path, "%d/%d", i % 100, i);
		entry = sample_find(path);
		check(entry.size == (uint64_t)i && entry.id > 0 && entry.id < COUNT_OF(taken));
		check(!taken[entry.id]);
		taken[entry.id] = true;
	}
	cr_assert_eq(sample.update.index.totals.files, count);
	cr_assert_eq(sample.update.index.totals.directories, 101);
	cr_assert_eq(sample.update.index.totals.bytes, (uint64_t)count * (count - 1) / 2);
}

Test(listing, the_same_listing_again_changes_nothing)
{
	struct cs_totals before;

	add_many(3000);
	sample_publish();
	before = sample.update.index.totals;
	add_many(3000);
	cr_assert_not(sample_publish().any);
	cr_assert_arr_eq(&before, &sample.update.index.totals, sizeof(before));
}

Test(listing, only_unchanged_files_keep_their_ids)
{
	uint64_t same, next_id;

	sample_add_file("changed", 1);
	sample_add_file("removed", 1);
	sample_add_file("same", 1);
	sample_publish();
	same = sample_find("same").id;
	next_id = sample.update.index.next_id;

	sample_add_file("added", 1);
	sample_add_file("changed", 2);
	sample_add_file("same", 1);
	assert_changes(sample_publish(), 1, 1, 1);
	cr_assert_eq(sample_find("same").id, same);
	cr_assert_eq(sample_find("added").id, next_id);
	cr_assert_eq(sample_find("changed").id, next_id + 1);
}

Test(listing, the_id_of_a_removed_file_is_never_used_again)
{
	uint64_t id;

	sample_add_file("a", 1);
	sample_publish();
	id = sample_find("a").id;
	assert_changes(sample_publish(), 0, 0, 1);
	sample_add_file("a", 1);
	sample_publish();
	cr_assert_gt(sample_find("a").id, id);
}

Test(listing, a_directory_keeps_its_id_whatever_changes)
{
	uint64_t id;

	sample_add_dir("d");
	sample_publish();
	id = sample_find("d").id;
	sample_add("d", (struct cs_entry){ .mode = S_IFDIR | 0700, .mtime = { 1, 2 } });
	cr_assert(sample_publish().any);
	cr_assert_eq(sample_find("d").id, id);
	cr_assert_eq(cs_child_id(CS_ROOT_ID, "d", 1), id);
}

Test(listing, a_file_may_become_a_directory_and_back)
{
	sample_add_file("x", 1);
	sample_publish();
	sample_add_dir("x");
	sample_add_file("x/a", 1);
	sample_add_file("x/b", 1);
	assert_changes(sample_publish(), 2, 0, 1);
	sample_add_file("x", 1);
	assert_changes(sample_publish(), 1, 0, 2);
	cr_assert_eq(sample_find("x").id, 4);
}

Test(listing, hard_links_share_one_id_and_one_of_them_has_the_bytes)
{
	const struct cs_entry linked = { .mode = S_IFREG, .size = 10, .ino = 5, .nlink = 2 };
	struct cs_entry elsewhere = linked;

	elsewhere.dev++;
	sample_add("a", linked);
	sample_add("b", linked);
	sample_add("c", elsewhere);
	sample_publish();
	cr_assert_eq(sample_find("a").id, sample_find("b").id);
	cr_assert_neq(sample_find("a").id, sample_find("c").id);
	cr_assert_eq(sample_find("b").flags, CS_ENTRY_ALIAS);
	cr_assert_eq(sample.update.index.totals.bytes, 20);

	sample_add("b", linked);
	sample_publish();
	cr_assert_eq(sample_find("b").id, 1);
	cr_assert_eq(sample_find("b").flags, 0);
}

Test(listing, inode_numbers_that_cannot_be_trusted_make_no_hard_links)
{
	const struct cs_entry loose = { .mode = S_IFREG,
					.nlink = 2,
					.flags = CS_ENTRY_LOOSE_INODE };

	sample_add("a", loose);
	sample_add("b", loose);
	sample_publish();
	cr_assert_neq(sample_find("a").id, sample_find("b").id);
}

Test(listing, a_name_that_is_added_twice_counts_once)
{
	add_many(2000);
	add_many(2000);
	assert_changes(sample_publish(), 2000, 0, 0);
}

static void add_member(const char *path, uint64_t shard, uint64_t order, uint64_t place)
{
	sample_add(path,
		   (struct cs_entry){
			   .id = order, .mode = S_IFREG | 0644, .shard = shard, .locator = place });
}

Test(listing, the_later_member_of_a_shard_wins_wherever_its_bytes_are)
{
	add_member("a", 7, 1, 4096);
	add_member("a", 7, 2, 512);
	add_member("b", 7, 4, 512);
	add_member("b", 7, 3, 3 | CS_LOCATOR_SEQUENTIAL);
	sample_publish();
	cr_assert_eq(sample_find("a").locator, 512);
	cr_assert_eq(sample_find("b").locator, 512);
}

Test(listing, a_clash_between_shards_ends_the_same_whatever_their_members_ids)
{
	for (uint64_t order = 1; order <= 3; order += 2) {
		add_member("a", 7, order, 512);
		add_member("a", 8, 2, 512);
		sample_add_file("a", 1);
		sample_publish();
		cr_assert_eq(sample_find("a").shard, 8);
	}
}

Test(listing, the_digest_follows_what_all_nodes_see_and_not_ids_or_inodes)
{
	struct cs_totals first;

	sample_add("a", (struct cs_entry){ .mode = S_IFREG, .size = 1, .ino = 1, .nlink = 1 });
	sample_publish();
	first = sample.update.index.totals;
	sample_add_file("a", 2);
	sample_publish();
	cr_assert_arr_neq(first.digest, sample.update.index.totals.digest, sizeof(first.digest));
	sample_add("a", (struct cs_entry){ .mode = S_IFREG, .size = 1, .ino = 9, .nlink = 1 });
	sample_publish();
	cr_assert_arr_eq(first.digest, sample.update.index.totals.digest, sizeof(first.digest));
}

Test(listing, paths_that_are_not_plain_and_relative_are_refused)
{
	static const char *const paths[] = { "/a", "a/", "a//b", ".", "..", "a/../b", "a/./b" };
	const struct cs_entry entry = { .mode = S_IFREG };
	char long_name[NAME_MAX + 2] = "";

	for (size_t i = 0; i < COUNT_OF(paths); i++)
		cr_assert_eq(cs_listing_add(sample.listing, paths[i], &entry), -EINVAL, "%zu", i);
	memset(long_name, 'x', NAME_MAX + 1);
	cr_assert_eq(cs_listing_add(sample.listing, long_name, &entry), -ENAMETOOLONG);
	cr_assert_eq(cs_listing_add(sample.listing, long_name + 1, &entry), 0);
	cr_assert_eq(cs_listing_add(sample.listing, "...", &entry), 0);
}

Test(listing, an_index_that_cannot_be_written_leaves_the_old_one)
{
	struct cs_index index;
	int rc;

	sample_add_file("old", 1);
	sample_publish();
	add_many(300);
	limit_file_size(20000);
	rc = cs_listing_publish(sample.listing, &sample.update.index);
	limit_file_size(RLIM_INFINITY);
	cr_assert_lt(rc, 0);
	cr_assert_eq(cs_index_open(&index, &sample.update.dataset), 0);
	cr_assert_eq(index.totals.files, 1);
	cr_assert_eq(sample_count(CS_DIR_SCRATCH), 0);
	cs_index_close(&index);
}
