/* openat2, and its rules of resolution. */
#include <linux/openat2.h>
#include <stdint.h>

#include "tests/cases/cases.h"

#define ALL_BUT_SCOPES (RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS)
#define EMPTY_PATH (1 << 26)	 /* O_EMPTYPATH, from Linux 7.2 */
#define REGULAR_ONLY (1UL << 32) /* OPENAT2_REGULAR, likewise */
#define WRONG_TYPE 134		 /* EFTYPE */
#define NOTE_SIZE 7

static int open_under(int dir, const char *path, unsigned long rules)
{
	return open_with_rules(dir, path, O_RDONLY, rules);
}

static int open_parent(void)
{
	return MUST(open(beside(""), O_PATH | O_DIRECTORY));
}

SIZED_CASE(without_rules_it_is_openat)
{
	int dir = open_directory("links");

	CHECK(reads_whole(open_under(AT_FDCWD, sample(size), 0), size));
	CHECK(reads_whole(open_under(dir, "absolute", 0), FILE_SIZE));
	CHECK(reads_whole(open_under(dir, "out/note", 0), NOTE_SIZE));
	CHECK_FAILS(open_under(dir, "dangling", 0), ENOENT);
	CHECK_EQ(fcntl(MUST(open_with_rules(dir, "file", O_CLOEXEC, 0)), F_GETFD), FD_CLOEXEC);
}

CASE(bad_arguments_are_refused_before_the_path_is_looked_at)
{
	uint64_t longer[] = { O_RDONLY, 0, 0, 0 };
	const char *path = at("dir/file");

	CHECK(reads_whole(syscall(SYS_openat2, AT_FDCWD, path, longer, sizeof(longer)), FILE_SIZE));
	CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, path, longer, 8L), EINVAL);
	CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, path, NULL, sizeof(longer)), EFAULT);
	CHECK_FAILS(open_under(AT_FDCWD, at("missing"), RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
	CHECK_FAILS(open_under(AT_FDCWD, path, 1UL << 40), EINVAL);
	CHECK_FAILS(open_with_rules(AT_FDCWD, path, O_PATH | O_APPEND, 0), EINVAL);
	longer[1] = 0644;
	CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, path, longer, sizeof(longer)), EINVAL);
}

CASE(beneath_keeps_below_the_directory)
{
	int top = open_directory(""), links = open_directory("links");

	CHECK(reads_whole(open_under(top, "dir/sub/../file", RESOLVE_BENEATH), FILE_SIZE));
	CHECK(reads_whole(open_under(top, "links/chain", RESOLVE_BENEATH), FILE_SIZE));
	CHECK_FAILS(open_under(links, "chain", RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(links, "../links", RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(top, "links/absolute", RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(top, "links/out-and-back", RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(top, at("dir/file"), RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(top, "missing/../..", RESOLVE_BENEATH), ENOENT);
}

CASE(beneath_a_directory_above_the_tree_may_enter_and_leave_it)
{
	const char *name = strrchr(root, '/') + 1;
	int parent = open_parent();

	CHECK(reads_whole(open_under(parent, text("%s/links/out-and-back", name), RESOLVE_BENEATH),
			  FILE_SIZE));
	CHECK(reads_whole(open_under(parent, text("%s/links/out/note", name), RESOLVE_BENEATH),
			  NOTE_SIZE));
	CHECK_FAILS(open_under(parent, text("%s/links/out/../..", name), RESOLVE_BENEATH), EXDEV);
	CHECK_FAILS(open_under(parent, text("%s/links/absolute-out", name), RESOLVE_BENEATH),
		    EXDEV);
}

CASE(in_root_takes_the_directory_for_the_root)
{
	int dir = open_directory("dir"), top = open_directory("");

	CHECK(reads_whole(open_under(dir, "/file", RESOLVE_IN_ROOT), FILE_SIZE));
	CHECK(reads_whole(open_under(dir, "../../sub/../../sub/deep", RESOLVE_IN_ROOT), DEEP_SIZE));
	CHECK(same_file(fstat_of(open_under(dir, "/..", RESOLVE_IN_ROOT)), fstat_of(dir)));
	CHECK_FAILS(open_under(top, "links/absolute", RESOLVE_IN_ROOT), ENOENT);
	CHECK_FAILS(open_under(top, "links/out/note", RESOLVE_IN_ROOT), ENOENT);
	CHECK_FAILS(open_under(dir, "/etc/passwd", RESOLVE_IN_ROOT), ENOENT);
	CHECK(reads_whole(
		open_under(MUST(open("/", O_PATH)), at("links/absolute"), RESOLVE_IN_ROOT),
		FILE_SIZE));
}

CASE(a_root_elsewhere_has_nothing_of_the_tree)
{
	int usr = MUST(open("/usr", O_PATH));

	CHECK(same_file(fstat_of(open_under(usr, "/", RESOLVE_IN_ROOT)), stat_of("/usr")));
	CHECK_FAILS(open_under(usr, at("dir/file"), RESOLVE_IN_ROOT), ENOENT);
	CHECK(reads_whole(open(at("dir/file"), O_RDONLY), FILE_SIZE));
}

CASE(no_symlinks_refuses_every_link_that_would_be_followed)
{
	int links = open_directory("links");

	CHECK(reads_whole(open_under(links, "../dir/file", RESOLVE_NO_SYMLINKS), FILE_SIZE));
	CHECK_FAILS(open_under(links, "file", RESOLVE_NO_SYMLINKS), ELOOP);
	CHECK_FAILS(open_under(links, "sub/deep", RESOLVE_NO_SYMLINKS), ELOOP);
	CHECK(S_ISLNK(
		fstat_of(open_with_rules(links, "file", O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS))
			.st_mode));
	MUST(symlink(root, "inward"));
	CHECK_FAILS(open_under(AT_FDCWD, "inward/dir/file", RESOLVE_NO_SYMLINKS), ELOOP);
}

CASE(no_magiclinks_refuses_only_those_in_proc)
{
	const char *magic = text("/proc/self/fd/%d/file", open_directory("dir"));

	CHECK(reads_whole(open_under(AT_FDCWD, magic, 0), FILE_SIZE));
	CHECK_FAILS(open_under(AT_FDCWD, magic, RESOLVE_NO_MAGICLINKS), ELOOP);
	CHECK(reads_whole(open_under(AT_FDCWD, at("links/absolute"), RESOLVE_NO_MAGICLINKS),
			  FILE_SIZE));
}

CASE(no_xdev_stays_on_one_mount)
{
	int top = open_directory("");

	CHECK(reads_whole(open_under(top, "dir/sub/../file", ALL_BUT_SCOPES), FILE_SIZE));
	CHECK(reads_whole(open_under(top, "links/chain", RESOLVE_NO_XDEV), FILE_SIZE));
	CHECK_FAILS(open_under(top, "links/absolute", RESOLVE_NO_XDEV), EXDEV);
	CHECK_FAILS(open_under(top, "../../../../../../../../../../proc/self", RESOLVE_NO_XDEV),
		    EXDEV);
	CHECK_FAILS(open_under(top, "missing/file", RESOLVE_NO_XDEV), ENOENT);
}

CASE(only_a_regular_file_may_be_asked_for)
{
	NEEDS(open_with_rules(AT_FDCWD, "/etc/passwd", REGULAR_ONLY, 0) >= 0);
	CHECK(reads_whole(open_with_rules(AT_FDCWD, at("links/file"), REGULAR_ONLY, 0), FILE_SIZE));
	CHECK_FAILS(open_with_rules(AT_FDCWD, at("dir"), REGULAR_ONLY, 0), WRONG_TYPE);
}

/* Is a role, since few kernels can yet run it on a real tree. */
ROLE(reopener_by_empty_path)
{
	int fd = MUST(open(sample(size), O_PATH)), dir = open_directory("dir");

	CHECK(reads_whole(openat(fd, "", EMPTY_PATH), size));
	CHECK_TEXT(names_in(fdopendir(MUST(openat(dir, "", EMPTY_PATH)))), ". .. file sub");
	CHECK_FAILS(openat(fd, "", O_RDONLY), ENOENT);
}
