#include "cachestore/write/pack_writer.h"

#include <sys/resource.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/read/large.h"
#include "cachestore/host/read/pack.h"
#include "cachestore/write/pack_files.h"
#include "tests/unit/support.h"

static struct cs_pack_writer *writer;

static void tear_down(void)
{
	cs_pack_writer_close(writer);
	sample_remove();
}

TestSuite(writer, .init = sample_create, .fini = tear_down);

static const char *name_of(int number)
{
	static char name[16];

	sprintf(name, "%d", number);
	return name;
}

/* Publishes files called "0", "1" and so on, and opens a writer. */
static void start(int count, uint64_t size, uint64_t pack_size)
{
	for (int i = 0; i < count; i++)
		sample_add_file(name_of(i), size);
	sample_publish();
	cr_assert_eq(cs_pack_writer_open(&writer, &sample.slots, pack_size), 0);
}

static int add(const char *path)
{
	static char data[CS_LARGE_MIN];
	const struct cs_entry entry = sample_find(path);
	struct cs_slot slot = { 0 };

	sample_content(entry.id, 0, data, entry.size);
	slot.checksum = cs_checksum(sample.update.dataset.seed, entry.id, 0, data, entry.size);
	return cs_pack_writer_add(writer, entry.id, slot, data, entry.size);
}

Test(writer, a_file_reaches_its_slot_only_at_a_commit)
{
	start(2, 100, 1 << 20);
	cr_assert_eq(add("0"), 0);
	cr_assert_not(sample_is_cached("0"));
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	cr_assert(sample_is_cached("0"));
	cr_assert_eq(add("1"), 0);
	cs_pack_writer_close(writer);
	writer = NULL;
	cr_assert_not(sample_is_cached("1"));
}

Test(writer, files_of_every_size_come_back_and_the_bigger_start_on_a_page)
{
	static const uint64_t sizes[] = {
		1,
		15,
		16,
		17,
		CS_ALIGNED_MIN - 1,
		CS_ALIGNED_MIN,
		CS_ALIGNED_MIN + 1,
		(1 << 20) - 4096,
		CS_LARGE_MIN - 1,
		CS_LARGE_MIN - 1,
	};

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		sample_add_file(name_of(i), sizes[i]);
	start(0, 0, 1 << 30);
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		cr_assert_eq(add(name_of(i)), 0);
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		cr_assert(sample_is_cached(name_of(i)));
		if (sizes[i] >= CS_ALIGNED_MIN)
			cr_assert_eq(sample_slot(name_of(i)).offset % getpagesize(), 0);
	}
}

Test(writer, the_rest_of_a_last_page_is_zeros_even_when_buffers_are_reused)
{
	static const char zeros[4095];
	char padding[sizeof(zeros)];
	struct cs_pack pack;
	struct cs_slot slot;

	sample_add_file("big", 1 << 20);
	start(1, 65537, 1 << 30);
	cr_assert(add("big") == 0 && add("0") == 0 && cs_pack_writer_commit(writer) == 0);
	slot = sample_slot("0");
	cr_assert_eq(cs_pack_open(&pack, &sample.update.dataset, slot.pack), 0);
	cr_assert_eq(cs_read_at(pack.fd, padding, sizeof(padding), slot.offset + 65537), 0);
	cr_assert_arr_eq(padding, zeros, sizeof(zeros));
	close(pack.fd);
}

Test(writer, a_full_pack_is_followed_by_another)
{
	uint64_t files, bytes;

	start(100, 1024, 10 << 10);
	for (int i = 0; i < 100; i++)
		check(add(name_of(i)) == 0);
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	for (int i = 0; i < 100; i++)
		check(sample_is_cached(name_of(i)));
	cr_assert_eq(sample_count(CS_DIR_PACKS), 10);
	cs_pack_writer_totals(writer, &files, &bytes);
	cr_assert(files == 100 && bytes == 102400);
}

Test(writer, any_number_of_files_may_come_between_commits)
{
	start(70000, 3, 1 << 30);
	for (int i = 0; i < 70000; i++)
		check(add(name_of(i)) == 0);
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	for (int i = 0; i < 70000; i++)
		check(sample_is_cached(name_of(i)));
}

Test(writer, after_a_failed_write_a_commit_keeps_just_what_reached_the_disk)
{
	uint64_t files, bytes;
	int rc = 0, committed;

	start(1000, 8192, 1 << 30);
	limit_file_size(5 << 19);
	for (int i = 0; i < 1000 && rc == 0; i++)
		rc = add(name_of(i));
	committed = cs_pack_writer_commit(writer);
	limit_file_size(RLIM_INFINITY);
	cr_assert(rc == -EFBIG && committed == -EFBIG);
	cr_assert_eq(add("999"), -EFBIG);

	cs_pack_writer_totals(writer, &files, &bytes);
	/* The first write ended at 2 MiB, within a file, since the header comes before them. */
	cr_assert_eq(bytes, (2 << 20) - 8192);
	for (uint64_t i = 0; i < 1000; i++)
		check(sample_is_cached(name_of(i)) == (i < files));
}

Test(writer, of_two_copies_the_first_to_commit_stays)
{
	struct cs_slot first;

	start(1, 100, 1 << 20);
	cr_assert_eq(add("0"), 0);
	sample_store((const char *[]){ "0", NULL });
	first = sample_slot("0");
	cr_assert_eq(cs_pack_writer_commit(writer), 0);
	cr_assert_eq(sample_slot("0").pack, first.pack);
}

Test(writer, the_number_of_a_removed_pack_is_never_used_again)
{
	uint32_t removed;

	start(2, 100, 1 << 20);
	sample_store((const char *[]){ "0", NULL });
	removed = sample_slot("0").pack;
	cr_assert_eq(cs_pack_remove(&sample.update.dataset, removed), 0);
	sample_store((const char *[]){ "1", NULL });
	cr_assert_gt(sample_slot("1").pack, removed);
}

Test(writer, empty_and_large_files_are_refused)
{
	sample_add_file("large", CS_LARGE_MIN);
	start(1, 0, 1 << 20);
	cr_assert_eq(add("0"), -EINVAL);
	cr_assert_eq(add("large"), -EINVAL);
}

Test(writer, a_dataset_has_hundreds_of_packs_at_most)
{
	for (uint64_t bytes = 1; bytes < UINT64_C(16) << 40; bytes *= 3)
		cr_assert_lt(bytes / cs_pack_writer_pack_size(bytes), 1000);
}
