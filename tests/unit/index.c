#include "cachestore/host/read/index.h"

#include <fcntl.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/read/index_query.h"
#include "tests/unit/support.h"

#define FILES 1000

static const struct cs_index *const published = &sample.update.index;

static void set_up(void)
{
	char path[32];

	sample_create();
	sample_add_dir("empty");
	sample_add_dir("a");
	sample_add_dir("a/b");
	for (int i = 0; i < FILES; i++) {
		sprintf(path, "a/b/%04d", i);
		sample_add_file(path, i);
	}
	sample_publish();
}

TestSuite(index, .init = set_up, .fini = sample_remove);

static void flip_bit(size_t offset)
{
	int fd = cs_open(sample_path(CS_FILE_INDEX), O_RDWR);
	char byte;

	check(cs_read_at(fd, &byte, 1, offset) == 0);
	byte ^= 2;
	check(cs_write_at(fd, &byte, 1, offset) == 0);
	close(fd);
}

static int reopen(void)
{
	struct cs_index index;
	int rc = cs_index_open(&index, &sample.update.dataset);

	cs_index_close(&index);
	return rc;
}

Test(index, a_name_is_found_only_whole_and_in_its_own_directory)
{
	const uint64_t dir = sample_find("a/b").id;
	struct cs_entry entry;

	cr_assert_eq(cs_index_find(published, dir, "0012", 4, &entry), 0);
	cr_assert_eq(entry.size, 12);
	cr_assert_eq(cs_index_find(published, dir, "0012", 3, &entry), -ENOENT);
	cr_assert_eq(cs_index_find(published, dir, "", 0, &entry), -ENOENT);
	cr_assert_eq(cs_index_find(published, CS_ROOT_ID, "0012", 4, &entry), -ENOENT);
}

Test(index, a_directory_lists_in_order_and_resumes_from_any_position)
{
	const uint64_t dir = sample_find("a/b").id;
	struct cs_scan scan;
	int rc = cs_scan_dir(&scan, published, dir, 0);

	for (uint64_t i = 0; i < FILES; i++) {
		check(rc == 1 && scan.entry.size == i);
		check(cs_scan_dir(&scan, published, dir, cs_scan_tell(&scan)) == 1);
		check(scan.entry.size == i);
		rc = cs_scan_next(&scan);
	}
	cr_assert_eq(rc, 0);
	cr_assert_eq(cs_scan_dir(&scan, published, sample_find("empty").id, 0), 0);
}

Test(index, a_scan_of_everything_spells_each_path)
{
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc, count = 0;

	for (rc = cs_scan_all(&scan, published); rc > 0; rc = cs_scan_next(&scan), count++)
		check(cs_scan_path(&scan, path) == 0 && sample_find(path).id == scan.entry.id);
	cr_assert_eq(rc, 0);
	cr_assert_eq(count, FILES + 3);
}

Test(index, an_open_index_outlives_its_successor)
{
	struct cs_index old;
	struct cs_entry entry;

	cr_assert_eq(cs_index_open(&old, &sample.update.dataset), 0);
	sample_publish();
	cr_assert_eq(cs_index_find(published, CS_ROOT_ID, "a", 1, &entry), -ENOENT);
	cr_assert_eq(cs_index_find(&old, CS_ROOT_ID, "a", 1, &entry), 0);
	cs_index_close(&old);
}

Test(index, a_flipped_bit_anywhere_in_the_tail_is_refused)
{
	for (size_t back = 1; back <= sizeof(struct cs_disk_tail); back++) {
		flip_bit(published->map_length - back);
		check(reopen() < 0, "%zu bytes from the end", back);
		flip_bit(published->map_length - back);
	}
	cr_assert_eq(reopen(), 0);
}

Test(index, a_flipped_bit_in_a_page_fails_verification)
{
	cr_assert_eq(cs_index_verify(published), 0);
	flip_bit(published->map_length / 2);
	cr_assert_eq(cs_index_verify(published), -EBADMSG);
}

Test(index, an_index_that_is_cut_short_missing_or_foreign_is_damaged)
{
	sample.update.dataset.uuid[0] ^= 1;
	cr_assert_eq(reopen(), -EBADMSG);
	sample.update.dataset.uuid[0] ^= 1;
	cr_assert_eq(truncate(sample_path(CS_FILE_INDEX), 8192), 0);
	cr_assert_eq(reopen(), -EBADMSG);
	cr_assert_eq(unlink(sample_path(CS_FILE_INDEX)), 0);
	cr_assert_eq(reopen(), -EBADMSG);
}

Test(index, an_unknown_version_is_told_from_damage)
{
	flip_bit(published->map_length - sizeof(struct cs_disk_trailer) +
		 offsetof(struct cs_disk_header, version));
	cr_assert_eq(reopen(), -EPROTO);
}

static void overwrite(size_t offset, uint64_t value)
{
	int fd = cs_open(sample_path(CS_FILE_INDEX), O_RDWR);

	check(cs_write_at(fd, &value, sizeof(value), offset) == 0);
	close(fd);
}

Test(index, a_name_is_found_or_known_to_be_absent_without_a_descent)
{
	const struct cs_btree *tree = &published->base.tree;
	struct cs_entry entry;
	struct cs_scan scan;

	/* Its number no longer fits the root page, so a descent fails. */
	overwrite(tree->root * tree->page_size, 0);
	for (int i = 0; i < FILES; i++) {
		char path[16];

		sprintf(path, "a/b/%04d", i);
		check(sample_find(path).size == (uint64_t)i);
		check(cs_index_find(published, CS_ROOT_ID, path + 4, 4, &entry) == -ENOENT);
	}
	cr_assert_eq(cs_scan_dir(&scan, published, UINT64_MAX, 0), -EBADMSG);
}

Test(index, only_an_update_that_verifies_reads_the_whole_index)
{
	flip_bit(published->map_length / 2);
	cs_update_close(&sample.update);
	cr_assert_eq(cs_update_open_unverified(&sample.update, &sample.cache, SAMPLE_PREFIX), 0);
	cr_assert_not(sample.update.staged);
	cs_update_close(&sample.update);
	cr_assert_eq(cs_update_open(&sample.update, &sample.cache, SAMPLE_PREFIX), 0);
	cr_assert(sample.update.replacing);
}
