/* Tests the parsing of amounts, with the units and marks of any locale. */
#include <criterion/criterion.h>
#include <string.h>

#include "tools/plan/amount.h"

Test(plan_amount, it_reads_the_units_and_marks_of_any_locale)
{
	static const struct {
		const char *text;
		struct amount_style style;
		double amount;
	} cases[] = {
		{ "2K", { AMOUNT_BYTES }, 2048 },
		{ "2 kib", { AMOUNT_BYTES }, 2048 },
		{ "2\u00a0gb", { AMOUNT_BYTES }, 2e9 },
		{ "2 bytes", { AMOUNT_BYTES, "GB" }, 2 },
		{ "2", { AMOUNT_BYTES, "GB" }, 2e9 },
		{ "2EB", { AMOUNT_BYTES }, 2e18 },
		{ "2,5E+03", { AMOUNT_BYTES }, 2500 },
		{ "1,234,567.5", { AMOUNT_BYTES }, 1234567.5 },
		{ "1.234.567,5", { AMOUNT_BYTES }, 1234567.5 },
		{ "1\u202f234'567", { AMOUNT_BYTES }, 1234567 },
		{ "12,34,567", { AMOUNT_BYTES }, 1234567 },
		{ "1,250", { AMOUNT_COUNT }, 1250 },
		{ "1.250", { AMOUNT_COUNT, NULL, ';' }, 1250 },
		{ "1,250 kB", { AMOUNT_BYTES, NULL, ',' }, 1250000 },
		{ "1.250 kB", { AMOUNT_BYTES, NULL, ',' }, 1250 },
		{ "1,2500 kB", { AMOUNT_BYTES, NULL, ';' }, 1250 },
		{ "3 MiB/s", { AMOUNT_RATE }, 3 << 20 },
		{ "3MBps", { AMOUNT_RATE }, 3e6 },
		{ "8Mbps", { AMOUNT_RATE }, 1e6 },
		{ "8 Gbit/sec", { AMOUNT_RATE }, 1e9 },
		{ "1,250", { AMOUNT_SECONDS, NULL, ',' }, 1.25 },
		{ "1.250 s", { AMOUNT_SECONDS }, 1.25 },
		{ "250ms", { AMOUNT_SECONDS }, 0.25 },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		double amount = 0;

		cr_assert_null(amount_parse(cases[i].text, &cases[i].style, &amount), "%s",
			       cases[i].text);
		cr_assert_eq(amount, cases[i].amount, "%s is %f", cases[i].text, amount);
	}
}

Test(plan_amount, it_refuses_what_it_would_have_to_guess)
{
	static const struct {
		const char *text;
		struct amount_style style;
		const char *problem;
	} cases[] = {
		{ "1.250", { AMOUNT_COUNT }, "ambiguous" },
		{ "1,250 GB", { AMOUNT_BYTES, NULL, '\t' }, "ambiguous" },
		{ "1.250", { AMOUNT_BYTES, "GB", ';' }, "ambiguous" },
		{ "1,250 ms", { AMOUNT_SECONDS }, "ambiguous" },
		{ "1 Gb", { AMOUNT_BYTES }, "unknown unit" },
		{ "1 mbps", { AMOUNT_RATE }, "unknown unit" },
		{ "1 GB/s", { AMOUNT_BYTES }, "unknown unit" },
		{ "1 GB/h", { AMOUNT_RATE }, "unknown unit" },
		{ "1 mins", { AMOUNT_SECONDS }, "unknown unit" },
		{ "1k", { AMOUNT_COUNT }, "not a number" },
		{ "1.2.3", { AMOUNT_BYTES }, "not a number" },
		{ "1 2", { AMOUNT_BYTES }, "not a number" },
		{ "nan", { AMOUNT_BYTES }, "not a number" },
		{ "8E", { AMOUNT_BYTES }, "too large" },
		{ "1e999", { AMOUNT_BYTES }, "too large" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		double amount;
		const char *problem = amount_parse(cases[i].text, &cases[i].style, &amount);

		cr_assert(problem && strstr(problem, cases[i].problem), "%s", cases[i].text);
	}
}
