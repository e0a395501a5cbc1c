/* The ways to spell a path, the errors that a path can give, links, and the working directory. */
#include "tests/cases/cases.h"

/* Through open and stat, which must agree. */
#define CHECK_LEADS_TO(path, size)                                                                 \
	CHECK(stat_of(path).st_size == (size) && reads_whole(open(path, O_RDONLY), size))
#define CHECK_PATH_FAILS(path, error)                                                              \
	do {                                                                                       \
		CHECK_FAILS(open(path, O_RDONLY), error);                                          \
		CHECK_FAILS(stat(path, &(struct stat){ 0 }), error);                               \
		CHECK_FAILS(access(path, F_OK), error);                                            \
	} while (0)

static const char *root_name(void)
{
	return strrchr(root, '/') + 1;
}

CASE(dots_and_extra_slashes_change_nothing)
{
	CHECK_LEADS_TO(at("./dir/./file"), FILE_SIZE);
	CHECK_LEADS_TO(at("/dir///file"), FILE_SIZE);
	CHECK_LEADS_TO(at("dir/sub/../../dir/file"), FILE_SIZE);
	CHECK_LEADS_TO(text("//.%s/dir/file", root), FILE_SIZE);
	CHECK_LEADS_TO(text("/../..%s/dir/file", root), FILE_SIZE);
	CHECK_LEADS_TO(beside(text(".//%s/dir/file", root_name())), FILE_SIZE);
	CHECK(same_file(stat_of(at("dir//")), stat_of(at("dir/sub/.."))));
	CHECK(same_file(stat_of(root), stat_of(at("."))));
}

CASE(a_path_may_leave_the_tree_and_enter_it_again)
{
	CHECK(same_file(stat_of(at("..")), stat_of(beside("."))));
	CHECK_LEADS_TO(text("%s/../%s2/note", root, root_name()), 7);
	CHECK_LEADS_TO(text("%s/dir/../../%s/dir/file", root, root_name()), FILE_SIZE);
	CHECK_LEADS_TO(text("%s2/../%s/dir/file", root, root_name()), FILE_SIZE);
	CHECK_PATH_FAILS(beside(text("missing/../%s/dir/file", root_name())), ENOENT);
}

CASE(a_sibling_whose_name_starts_with_the_roots_is_outside)
{
	CHECK_LEADS_TO(text("%s2/note", root), 7);
	CHECK_PATH_FAILS(text("%s2/dir/file", root), ENOENT);
	CHECK_PATH_FAILS(text("%sdir/file", root), ENOENT);
}

CASE(a_relative_path_enters_the_tree_from_above)
{
	int parent = MUST(open(beside("."), O_RDONLY));

	CHECK(reads_whole(openat(parent, text("%s/dir/file", root_name()), O_RDONLY), FILE_SIZE));
	MUST(chdir("/"));
	CHECK_LEADS_TO(at("dir/file") + 1, FILE_SIZE);
	MUST(fchdir(parent));
	CHECK_LEADS_TO(text("./%s/dir/file", root_name()), FILE_SIZE);
	MUST(chdir(text("%s2", root)));
	CHECK_LEADS_TO(text("../%s/dir/file", root_name()), FILE_SIZE);
}

CASE(a_path_from_a_directory_descriptor_goes_anywhere)
{
	int sub = MUST(open(at("links/sub"), O_PATH));

	CHECK(reads_whole(openat(sub, "deep", O_RDONLY), DEEP_SIZE));
	CHECK(reads_whole(openat(sub, "../file", O_RDONLY), FILE_SIZE));
	CHECK(reads_whole(openat(sub, text("../../../%s2/note", root_name()), O_RDONLY), 7));
	CHECK(reads_whole(openat(sub, text("%s2/note", root), O_RDONLY), 7));
	CHECK(reads_whole(openat(-1, at("dir/file"), O_RDONLY), FILE_SIZE));
	CHECK_FAILS(openat(sub, "", O_RDONLY), ENOENT);
	CHECK_FAILS(openat(open_sample(SMALL), "below", O_RDONLY), ENOTDIR);
}

CASE(the_listing_of_the_parent_shows_the_root)
{
	CHECK_TEXT(names_in(opendir(beside("."))), text(". .. %s %s2", root_name(), root_name()));
}

CASE(a_name_need_not_be_utf8)
{
	CHECK_LEADS_TO(at(NOT_UTF8), FILE_SIZE);
	CHECK(strstr(names_in(opendir(at("odd"))), strchr(NOT_UTF8, '/') + 1));
}

/* The long path, with slashes before it to make up a length. */
static char *padded_to(int length)
{
	char *path = text("%*s", length, at(long_path()));

	memset(path, '/', strspn(path, " "));
	return path;
}

CASE(a_path_may_be_as_long_as_the_kernel_allows)
{
	char resolved[PATH_MAX];

	CHECK_LEADS_TO(at(long_path()), FILE_SIZE);
	CHECK_LEADS_TO(padded_to(PATH_MAX - 1), FILE_SIZE);
	CHECK_PATH_FAILS(padded_to(PATH_MAX), ENAMETOOLONG);
	CHECK_TEXT(realpath(at(long_path()), resolved), at(long_path()));
}

CASE(a_relative_path_may_be_too_long_to_make_absolute)
{
	const char *name = strrchr(long_path(), '/') + 1;
	char *directory = at(long_path()), *path = text("%*s", 2000, name);

	*strrchr(directory, '/') = '\0';
	memset(path, '/', strspn(path, " "));
	path[0] = '.';
	CHECK(reads_whole(openat(open(directory, O_RDONLY), path, O_RDONLY), FILE_SIZE));
	MUST(chdir(directory));
	CHECK_LEADS_TO(path, FILE_SIZE);
}

CASE(a_bad_path_gets_the_error_of_the_kernel)
{
	CHECK_PATH_FAILS(at("missing"), ENOENT);
	CHECK_PATH_FAILS(at("missing/../dir/file"), ENOENT);
	CHECK_PATH_FAILS(at("dir/file/"), ENOTDIR);
	CHECK_PATH_FAILS(at("dir/file/."), ENOTDIR);
	CHECK_PATH_FAILS(at("dir/file/../file"), ENOTDIR);
	CHECK_PATH_FAILS(at("links/file/"), ENOTDIR);
	CHECK_PATH_FAILS(at("links/loop"), ELOOP);
	CHECK_PATH_FAILS(at("links/loop/below"), ELOOP);
	CHECK_PATH_FAILS(at(text("%0*d", NAME_MAX, 0)), ENOENT);
	CHECK_PATH_FAILS(at(text("%0*d", NAME_MAX + 1, 0)), ENAMETOOLONG);
}

CASE(flags_that_do_not_suit_the_file_get_the_error_of_the_kernel)
{
	CHECK_FAILS(open(at("dir"), O_WRONLY), EISDIR);
	CHECK_FAILS(open(at("dir/file"), O_RDONLY | O_DIRECTORY), ENOTDIR);
	CHECK_FAILS(open(at("links/file"), O_RDONLY | O_NOFOLLOW), ELOOP);
	CHECK_FAILS(open(at("dir/file"), O_WRONLY | O_CREAT | O_EXCL, 0600), EEXIST);
	CHECK_FAILS(open(at("missing/new"), O_WRONLY | O_CREAT, 0600), ENOENT);
	CHECK_FAILS(mkdir(at("dir"), 0700), EEXIST);
	CHECK_FAILS(mkdir(root, 0700), EEXIST);
	CHECK_FAILS(chdir(at("dir/file")), ENOTDIR);
	CHECK_FAILS(fchdir(open_sample(SMALL)), ENOTDIR);
}

CASE(a_null_path_is_an_error_and_no_crash)
{
	const char *none = getenv("a variable that is not set");

	CHECK_PATH_FAILS(none, EFAULT); /* NOLINT(clang-analyzer-core.NonNullParamChecker) */
	CHECK_PATH_FAILS("", ENOENT);
}

CASE(links_inside_the_tree_are_followed)
{
	struct stat st;

	CHECK_LEADS_TO(at("links/file"), FILE_SIZE);
	CHECK_LEADS_TO(at("links/chain"), FILE_SIZE);
	CHECK_LEADS_TO(at("links/absolute"), FILE_SIZE);
	CHECK_LEADS_TO(at("links/sub/deep"), DEEP_SIZE);
	CHECK(lstat(at("links/sub"), &st) == 0 && S_ISLNK(st.st_mode));
	CHECK_EQ(st.st_size, strlen("../dir/sub"));
	CHECK(lstat(at("links/sub/"), &st) == 0 && S_ISDIR(st.st_mode));
}

CASE(links_out_of_the_tree_are_followed)
{
	CHECK_LEADS_TO(at("links/out/note"), 7);
	CHECK_LEADS_TO(at("links/absolute-out"), 7);
	CHECK_LEADS_TO(at("links/out-and-back"), FILE_SIZE);
	CHECK_TEXT(names_in(opendir(at("links/out"))), ". .. note");
	CHECK_EQ(getc(MUST(fopen(at("links/out/note"), "r"))), byte_of(7, 0));
	MUST(open(at("links/out/note"), O_WRONLY));
}

CASE(a_dangling_link_exists_and_leads_nowhere)
{
	CHECK_PATH_FAILS(at("links/dangling"), ENOENT);
	CHECK_TEXT(target_of(at("links/dangling")), "nowhere");
	CHECK(S_ISLNK(fstat_of(open(at("links/dangling"), O_PATH | O_NOFOLLOW)).st_mode));
}

CASE(links_into_the_tree_are_followed)
{
	char resolved[PATH_MAX];
	struct stat st;

	MUST(mkdir("data", 0700));
	MUST(symlink(root, "data/coco"));
	MUST(symlink("data/coco/dir/file", "one"));
	MUST(symlink(beside("."), "above"));
	CHECK_LEADS_TO("data/coco/dir/file", FILE_SIZE);
	CHECK_LEADS_TO(text("%s/data/coco/links/chain", getcwd(resolved, PATH_MAX)), FILE_SIZE);
	CHECK_LEADS_TO("one", FILE_SIZE);
	CHECK_LEADS_TO(text("above/%s/dir/file", root_name()), FILE_SIZE);
	CHECK(reads_whole(openat(open("data", O_RDONLY), "coco/dir/file", O_RDONLY), FILE_SIZE));
	CHECK_TEXT(names_in(opendir("data/coco/dir")), ". .. file sub");
	CHECK_TEXT(realpath("one", resolved), at("dir/file"));
	CHECK(lstat("data/coco", &st) == 0 && S_ISLNK(st.st_mode));
	CHECK_PATH_FAILS("data/coco/missing", ENOENT);
	MUST(chdir("data/coco"));
	CHECK_TEXT(getcwd(resolved, PATH_MAX), root);
}

CASE(a_link_into_the_tree_can_be_pointed_elsewhere)
{
	MUST(symlink(at("dir"), "data"));
	CHECK_LEADS_TO("data/file", FILE_SIZE);
	MUST(unlink("data"));
	CHECK_PATH_FAILS("data/file", ENOENT);
	MUST(symlink(at("dir/sub"), "data"));
	CHECK_LEADS_TO("data/deep", DEEP_SIZE);
	CHECK_PATH_FAILS("data/file", ENOENT);
}

CASE(a_link_that_another_process_repoints_is_followed_anew)
{
	MUST(symlink(at("dir"), "data"));
	CHECK_LEADS_TO("data/file", FILE_SIZE);
	CHECK_EQ(system("rm data && mkdir data && : >data/file"), 0);
	CHECK_LEADS_TO("data/file", 0);
}

CASE(dot_dot_after_a_link_goes_to_the_parent_of_its_target)
{
	MUST(symlink(at("dir/sub"), "inward"));
	CHECK_LEADS_TO(at("links/sub/../file"), FILE_SIZE);
	CHECK_LEADS_TO("inward/../file", FILE_SIZE);
	CHECK(same_file(stat_of(at("links/out/..")), stat_of(beside("."))));
	CHECK_PATH_FAILS(at("links/sub/../chain"), ENOENT);
}

CASE(the_working_directory_can_be_in_the_tree)
{
	int start = MUST(open(".", O_RDONLY));
	char cwd[PATH_MAX];

	MUST(chdir(at("links/sub")));
	CHECK_LEADS_TO("deep", DEEP_SIZE);
	CHECK(same_file(stat_of("."), stat_of(at("dir/sub"))));
	CHECK_TEXT(realpath(".", cwd), at("dir/sub"));
	MUST(chdir(".."));
	CHECK_TEXT(names_in(opendir(".")), ". .. file sub");
	MUST(chdir(text("../../%s2", root_name())));
	CHECK_LEADS_TO("note", 7);
	MUST(fchdir(open_directory("dir")));
	CHECK_FAILS(chdir("missing"), ENOENT);
	CHECK_LEADS_TO("file", FILE_SIZE);
	MUST(fchdir(start));
	CHECK_PATH_FAILS("file", ENOENT);
}

CASE(proc_names_the_working_directory)
{
	MUST(chdir(at("dir")));
	CHECK_TEXT(target_of("/proc/self/cwd"), at("dir"));
	CHECK_LEADS_TO("/proc/self/cwd/file", FILE_SIZE);
}

CASE(a_subprocess_starts_in_the_working_directory)
{
	MUST(chdir(at("dir")));
	CHECK_TEXT(output_of("ls"), "file\nsub\n");
	CHECK_TEXT(output_of("pwd -P"), at("dir\n"));
	CHECK_TEXT(output_of("/bin/pwd -P"), at("dir\n"));
	CHECK_TEXT(output_of("realpath ."), at("dir\n"));
	CHECK_TEXT(output_of("cd sub && head -n 1 ../../lines"), "first line\n");
}

CASE(the_tree_is_still_there_after_the_environment_is_cleared)
{
	CHECK_EQ(clearenv(), 0);
	CHECK_LEADS_TO(at("dir/file"), FILE_SIZE);
}
