/* Tests the parsing of counts, sizes, durations and dates. */
#include "tools/util/parse.h"

#include "cachestore/host/base/units.h"
#include "tests/unit/support.h"

Test(parse, a_count_is_digits_alone_and_fits_63_bits)
{
	static const char *const bad[] = {
		"", "-1", "+1", " 1", "1 ", "0x1", "9223372036854775808"
	};
	uint64_t count;

	cr_assert(parse_count("9223372036854775807", &count));
	cr_assert_eq(count, INT64_MAX);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		cr_assert_not(parse_count(bad[i], &count), "%s", bad[i]);
}

Test(parse, sizes_have_the_units_of_coreutils)
{
	static const char *const bad[] = { "", "M", "-1", "1e3", "1X", "1Mb/s", "inf", "0x10" };
	static const struct {
		const char *text;
		double size;
	} good[] = { { "7", 7 },	 { "7B", 7 },	     { "1.5k", 1536 },
		     { "2MiB", 0x1p21 }, { "200MB", 200e6 }, { "1G", 0x1p30 } };
	double size;

	for (size_t i = 0; i < COUNT_OF(good); i++)
		cr_assert(cs_parse_size(good[i].text, &size) && size == good[i].size, "%s",
			  good[i].text);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		cr_assert_not(cs_parse_size(bad[i], &size), "%s", bad[i]);
}

Test(parse, a_duration_is_in_seconds_unless_it_has_a_unit)
{
	static const struct {
		const char *text;
		double seconds;
	} good[] = { { "0", 0 },      { "90", 90 },	{ "90s", 90 },
		     { "30m", 1800 }, { "1.5h", 5400 }, { "7d", 604800 } };
	static const char *const bad[] = {
		"", "h", "-1", " 1", "1w", "1ms", "1h30m", "1e3", "inf"
	};
	double seconds;

	for (size_t i = 0; i < COUNT_OF(good); i++)
		cr_assert(parse_duration(good[i].text, &seconds) && seconds == good[i].seconds,
			  "%s", good[i].text);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		cr_assert_not(parse_duration(bad[i], &seconds), "%s", bad[i]);
}

Test(parse, a_date_may_be_in_any_zone_but_must_exist)
{
	static const char *const noon[] = { "2024-03-01T12:00:00Z", "2024-03-01 12:00",
					    "2024-03-01T13:30:00+01:30", "2024-03-01T07:00:00-0500",
					    "2024-03-01 12:00:00 UTC" };
	static const char *const bad[] = { "2023-02-29",	  "2024-00-10",
					   "2024-03-00",	  "2024-3-1",
					   "2024-03-01T24:00",	  "2024-03-01T12:00+1",
					   "2024- 3-01",	  "2024-03-01T 2:00",
					   "2024-03-01T12:00:61", "2024-03-01T12:00+01:" };
	struct timespec time;

	for (size_t i = 0; i < COUNT_OF(noon); i++)
		cr_assert(parse_date(noon[i], &time) && time.tv_sec == 1709294400, "%s", noon[i]);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		cr_assert_not(parse_date(bad[i], &time), "%s", bad[i]);
}

Test(parse, seconds_keep_nine_digits_of_a_fraction_and_milliseconds_are_refused)
{
	struct timespec time;

	cr_assert(parse_seconds("1709294400.1234567899", &time));
	cr_assert_eq(time.tv_sec, 1709294400);
	cr_assert_eq(time.tv_nsec, 123456789);
	cr_assert_not(parse_seconds("1709294400000", &time));
}
