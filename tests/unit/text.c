/* Tests the formatting of numbers, and the handling of UTF-8. */
#include "tools/util/text.h"

#include "tests/unit/support.h"

static void assert_text(struct short_text found, const char *expected)
{
	cr_assert_str_eq(found.text, expected);
}

Test(text, sizes_are_in_binary_units)
{
	assert_text(text_size(0), "0 B");
	assert_text(text_size(1023), "1023 B");
	assert_text(text_size(1536), "1.5 KiB");
	assert_text(text_size(0x1p30), "1.0 GiB");
	assert_text(text_size(0x1p64), "16384.0 PiB");
}

Test(text, durations_have_at_most_two_units)
{
	assert_text(text_duration(0.42), "0.4 s");
	assert_text(text_duration(185), "3m05s");
	assert_text(text_duration(100 * 3600 + 601), "100h10m");
}

Test(text, only_one_is_singular)
{
	assert_text(text_count(0, "file"), "0 files");
	assert_text(text_count(1, "file"), "1 file");
}

Test(text, only_well_formed_utf8_has_a_length)
{
	static const char *const malformed[] = {
		"\x80", "\xc3", "\xc0\x80", "\xe2\x82x", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff",
	};

	cr_assert_eq(text_char_length("a"), 1);
	cr_assert_eq(text_char_length("\u00e9"), 2);
	cr_assert_eq(text_char_length("\u20ac"), 3);
	cr_assert_eq(text_char_length("\U0001f96b"), 4);
	for (size_t i = 0; i < COUNT_OF(malformed); i++)
		cr_assert_eq(text_char_length(malformed[i]), 0, "%zu", i);
}

Test(text, json_replaces_the_bytes_that_it_cannot_carry)
{
	json_t *string = text_json("\xff\u00e9\xc3");

	cr_assert_str_eq(json_string_value(string), "\uFFFD\u00e9\uFFFD");
	json_decref(string);
}
