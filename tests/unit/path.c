/* Tests the resolving, tidying and checking of paths. */
#include "tools/util/path.h"

#include <unistd.h>

#include "tests/unit/support.h"

static void set_up(void)
{
	scratch_create();
	cr_assert_eq(chdir(scratch), 0);
	cr_assert(mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0);
}

TestSuite(path, .init = set_up, .fini = scratch_remove);

static void assert_canonical(const char *path, const char *expected)
{
	char found[PATH_MAX];

	cr_assert_eq(path_canonical(found, path), 0);
	cr_assert_str_eq(found, expected);
}

Test(path, dots_and_slashes_are_tidied_whether_or_not_the_path_exists)
{
	assert_canonical(".", scratch);
	assert_canonical("a//./b/", scratch_path("a/b"));
	assert_canonical("no/such/../...", scratch_path("no/..."));
	assert_canonical("//../.", "/");
}

Test(path, a_relative_path_may_start_at_the_root)
{
	cr_assert_eq(chdir("/"), 0);
	assert_canonical(scratch + 1, scratch);
}

Test(path, links_are_followed_before_the_parent_is_taken)
{
	cr_assert_eq(symlink("a/b", "relative"), 0);
	cr_assert_eq(symlink(scratch_path("relative"), "a/absolute"), 0);
	cr_assert_eq(symlink("nowhere", "dangling"), 0);
	assert_canonical("relative/..", scratch_path("a"));
	assert_canonical("a/absolute/c", scratch_path("a/b/c"));
	assert_canonical("dangling/c", scratch_path("nowhere/c"));
}

Test(path, an_empty_path_a_loop_and_too_long_a_path_are_errors)
{
	char found[PATH_MAX], long_path[2 * PATH_MAX] = "";

	cr_assert_eq(path_canonical(found, ""), -ENOENT);
	cr_assert_eq(symlink("loop", "loop"), 0);
	cr_assert_eq(path_canonical(found, "loop"), -ELOOP);
	for (size_t i = 0; i + 1 < sizeof(long_path); i++)
		long_path[i] = i % 2 ? '/' : 'x';
	cr_assert_eq(path_canonical(found, long_path), -ENAMETOOLONG);
}

Test(path, the_text_of_a_link_is_followed_without_looking_at_the_disk)
{
	char found[PATH_MAX];

	cr_assert_eq(symlink("a/b", "link"), 0);
	cr_assert_eq(path_follow_text(found, scratch, "link/../c"), 0);
	cr_assert_str_eq(found, scratch_path("c"));
	cr_assert_eq(path_follow_text(found, "/a", "../../.."), 0);
	cr_assert_str_eq(found, "/");
	cr_assert_eq(path_follow_text(found, "/a", "/b//c"), 0);
	cr_assert_str_eq(found, "/b/c");
}

Test(path, tidying_drops_empty_and_dot_names_and_keeps_the_rest)
{
	char path[] = "//./a/.//../.b/./";

	path_tidy(path);
	cr_assert_str_eq(path, "a/../.b");
}

Test(path, a_path_is_faulted_just_past_each_limit)
{
	char path[PATH_MAX + 1] = "";

	cr_assert_null(path_problem(memset(path, 'x', NAME_MAX)));
	cr_assert_not_null(path_problem(memset(path, 'x', NAME_MAX + 1)));
	for (int i = 0; i < PATH_MAX - 1; i++)
		path[i] = i % 100 == 99 ? '/' : 'x';
	cr_assert_null(path_problem(path));
	path[PATH_MAX - 1] = 'x';
	cr_assert_not_null(path_problem(path));
	cr_assert_null(path_problem(".../..a"));
	cr_assert(path_problem("a//b") && path_problem("a/") && path_problem("./a") &&
		  path_problem("a/.."));
}
