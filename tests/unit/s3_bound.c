#include "tools/source/s3/s3_bound.h"

#include "tests/unit/support.h"
#include "tools/util/text.h"

#define LETTERS 4

static void make_key(char *key)
{
	static const char *const letters[] = {
		" ", "/", "0", "8",    "9",    "A",	 "Z",	   "_",	     "a",      "e",
		"y", "z", "~", "\xff", "\x80", "\u07fe", "\u4e2d", "\ud7fe", "\uffee", "\U0010fffe",
	};

	*key = '\0';
	for (size_t left = random_below(LETTERS + 1); left > 0; left--)
		key = stpcpy(key, letters[random_below(COUNT_OF(letters))]);
}

Test(s3_bound, a_bound_lies_inside_its_range_and_ends_in_a_whole_character)
{
	char last[4 * LETTERS + 1], until[sizeof(last)], bound[sizeof(last)];
	unsigned made = 0;

	for (unsigned round = 0; round < 100000; round++) {
		make_key(last);
		make_key(until);
		for (size_t i = 0; i <= strlen(last) && (!*until || strcmp(last, until) <= 0);
		     i++) {
			if (!s3_bound_guess(bound, last, i, until))
				continue;
			check(strcmp(last, bound) < 0 && (!*until || strcmp(bound, until) < 0) &&
				      text_char_length(bound + i) == strlen(bound + i),
			      "'%s' from '%s' to '%s'", bound, last, until);
			made++;
		}
	}
	cr_assert_gt(made, 10000);
}
