#include "cachestore/host/base/lines.h"

#include "tests/unit/support.h"

TestSuite(lines, .init = scratch_create, .fini = scratch_remove);

struct lengths {
	size_t count, of[4];
};

static int note_length(char *line, void *arg)
{
	struct lengths *lengths = arg;

	cr_assert_lt(lengths->count, COUNT_OF(lengths->of));
	lengths->of[lengths->count++] = strlen(line);
	return 0;
}

Test(lines, a_line_of_any_length_is_visited_once_and_leaves_its_neighbours_whole)
{
	static const int widths[] = {
		1,	     CS_LINE_MAX - 7,	  CS_LINE_MAX - 2, CS_LINE_MAX - 1,
		CS_LINE_MAX, 2 * CS_LINE_MAX - 2, 3 * CS_LINE_MAX
	};
	char buffer[CS_LINE_MAX];

	for (size_t i = 0; i < COUNT_OF(widths); i++) {
		FILE *file = fopen(scratch_path("text"), "w");
		struct lengths lengths = { 0 };

		fprintf(file, "first\n%*s\nend\n", widths[i], "x");
		cr_assert_eq(fclose(file), 0);
		cr_assert_eq(cs_lines_each(scratch_path("text"), buffer, note_length, &lengths), 0);
		cr_assert_eq(lengths.count, 3, "a line of %d bytes", widths[i]);
		cr_assert_eq(lengths.of[0], strlen("first"));
		cr_assert_eq(lengths.of[1], widths[i] < CS_LINE_MAX ? widths[i] : CS_LINE_MAX - 1);
		cr_assert_eq(lengths.of[2], strlen("end"));
	}
}
