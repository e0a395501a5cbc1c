#include "cachestore/util/sorter.h"

#include <endian.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/unit/support.h"

#define STRIDE 7919 /* a prime, so its multiples visit every number below a count */

static struct cs_sorter *sorter;

static void tear_down(void)
{
	cs_sorter_close(sorter);
	scratch_remove();
}

TestSuite(sorter, .init = scratch_create, .fini = tear_down);

static struct cs_bytes value_of(uint32_t number, size_t longest, char *buffer)
{
	size_t length = number * 37 % (longest + 1);

	sample_content(number, 0, buffer, length);
	return (struct cs_bytes){ buffer, length };
}

/* Adds the numbers below `count`, shuffled. */
static int add_numbers(uint32_t count, size_t longest)
{
	char buffer[CS_SORTER_ITEM_MAX];
	int rc = 0;

	for (uint64_t i = 0; rc == 0 && i < count; i++) {
		uint32_t number = i * STRIDE % count, key = htobe32(number);

		rc = cs_sorter_add(sorter, (struct cs_bytes){ (char *)&key, sizeof(key) },
				   value_of(number, longest, buffer));
	}
	return rc;
}

static void check_numbers(uint32_t count, size_t longest, unsigned copies)
{
	char buffer[CS_SORTER_ITEM_MAX];
	struct cs_bytes key, value;

	cr_assert_eq(cs_sorter_rewind(sorter), 0);
	for (uint32_t i = 0; i < count * copies; i++) {
		uint32_t number = i / copies, expected = htobe32(number);

		check(cs_sorter_next(sorter, &key, &value) == 1, "item %u", i);
		check(key.length == sizeof(expected) && !memcmp(key.data, &expected, key.length));
		check(cs_bytes_compare(value, value_of(number, longest, buffer)) == 0);
	}
	cr_assert_eq(cs_sorter_next(sorter, &key, &value), 0);
	cr_assert_eq(cs_sorter_next(sorter, &key, &value), 0);
}

Test(sorter, nothing_sorts_to_nothing)
{
	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	check_numbers(0, 0, 1);
}

Test(sorter, what_fits_in_memory_needs_no_directory)
{
	cr_assert_eq(cs_sorter_open(&sorter, scratch_path("missing"), 1 << 20), 0);
	cr_assert_eq(add_numbers(5000, 50), 0);
	check_numbers(5000, 50, 1);
}

Test(sorter, hundreds_of_spills_merge_in_order_as_often_as_asked)
{
	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	cr_assert_eq(add_numbers(100000, 50), 0);
	check_numbers(100000, 50, 1);
	check_numbers(100000, 50, 1);
}

Test(sorter, the_longest_items_survive_spills_that_are_longer_than_a_buffer)
{
	const size_t longest = CS_SORTER_ITEM_MAX - sizeof(uint32_t);

	cr_assert_eq(cs_sorter_open(&sorter, scratch, 4 << 20), 0);
	cr_assert_eq(add_numbers(8200, longest), 0);
	check_numbers(8200, longest, 1);
}

Test(sorter, equal_keys_from_different_spills_are_adjacent)
{
	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	for (int i = 0; i < 3; i++)
		cr_assert_eq(add_numbers(2000, 20), 0);
	check_numbers(2000, 20, 3);
}

Test(sorter, a_spill_has_no_name_to_leave_behind)
{
	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	cr_assert_eq(add_numbers(2000, 20), 0);
	cr_assert_eq(rmdir(scratch), 0);
	check_numbers(2000, 20, 1);
}

Test(sorter, a_spill_that_cannot_be_written_is_an_error)
{
	int rc;

	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	limit_file_size(100000);
	rc = add_numbers(100000, 20);
	limit_file_size(RLIM_INFINITY);
	cr_assert_eq(rc, -EFBIG);
}

Test(sorter, an_item_that_is_too_long_is_refused)
{
	static const char value[CS_SORTER_ITEM_MAX];

	cr_assert_eq(cs_sorter_open(&sorter, scratch, 0), 0);
	cr_assert_eq(cs_sorter_add(sorter, (struct cs_bytes){ "k", 1 },
				   (struct cs_bytes){ value, sizeof(value) }),
		     -E2BIG);
}
