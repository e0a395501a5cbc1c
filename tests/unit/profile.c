/* Tests the parsing of AWS configuration files. */
#include "tools/aws/profile.h"

#include "tests/unit/support.h"

static struct profile profile;

static long parse(const char *text, const char *kind, const char *name)
{
	char *copy = strdup(text);
	long found;

	profile.settings.length = 0;
	found = profile_parse(&profile.settings, copy, kind, name);
	free(copy);
	return found;
}

static void assert_setting(const char *key, const char *expected)
{
	cr_assert_str_eq(profile_get(&profile, key) ?: "unset", expected, "%s", key);
}

Test(profile, only_the_named_section_is_read)
{
	static const char text[] = "[a]\nk = 1\n[profile a]\nk = 2\n[profile ab]\nk = 3\nbad\n"
				   "[ profile  \"a b\" ] # note\nk = 4\n[profilec]\nk = 5\n";

	cr_assert_eq(parse(text, "", "a"), 1);
	assert_setting("k", "1");
	cr_assert_eq(parse(text, "profile", "a"), 1);
	assert_setting("k", "2");
	cr_assert_eq(parse(text, "profile", "a b"), 1);
	assert_setting("k", "4");
	cr_assert_eq(parse(text, "profile", "c"), 0);
}

Test(profile, a_file_is_taken_as_editors_save_it)
{
	cr_assert_eq(parse("\ufeff[a]\r\n# note\r\n\r\n; note\r\nKey=x=#;y \r\nb: c", "", "a"), 1);
	assert_setting("key", "x=#;y");
	assert_setting("b", "c");
}

Test(profile, a_nested_setting_belongs_to_the_key_above_it)
{
	cr_assert_eq(parse("[a]\ns3 =\n  url = 1\n\n  style = 2\nregion = 3\n", "", "a"), 1);
	assert_setting("s3.url", "1");
	assert_setting("s3.style", "2");
	assert_setting("url", "unset");
	assert_setting("region", "3");
}

Test(profile, nesting_goes_by_depth_in_a_section_that_is_all_indented)
{
	cr_assert_eq(parse("[a]\n  sts =\n    url = 1\n  token =\n  region = 2\n", "", "a"), 1);
	assert_setting("sts.url", "1");
	assert_setting("url", "unset");
	assert_setting("region", "2");
}

Test(profile, a_bad_line_is_named_by_its_number)
{
	cr_assert_eq(parse("[a]\nk = 1\n\nno value\n", "", "a"), -4);
	cr_assert_eq(parse("[a]\n= 1\n", "", "a"), -2);
}
