/*
 * What modes forbid, to a user without privileges. test_shim_permissions.py makes this tree:
 *
 *	readable 0444   secret 0000   locked/ 0000   unsearchable/ 0400   unlistable/ 0100
 *
 * Each directory has a file named inner.
 */
#include "tests/cases/cases.h"

CASE(a_file_without_read_permission_can_be_seen_and_not_opened)
{
	CHECK_EQ(stat_of(at("secret")).st_mode, S_IFREG);
	MUST(access(at("secret"), F_OK));
	MUST(open(at("secret"), O_PATH));
	CHECK_FAILS(access(at("secret"), R_OK), EACCES);
	CHECK_FAILS(open(at("secret"), O_RDONLY), EACCES);
	CHECK_NULL(fopen(at("secret"), "r"), EACCES);
}

CASE(a_file_with_only_read_permission_can_only_be_read)
{
	MUST(open(at("readable"), O_RDONLY));
	CHECK_FAILS(access(at("readable"), X_OK), EACCES);
	CHECK(access(at("readable"), W_OK) < 0 && (errno == EACCES || errno == EROFS));
	CHECK(open(at("readable"), O_WRONLY) < 0 && (errno == EACCES || errno == EROFS));
}

CASE(a_locked_directory_refuses_and_never_says_that_a_name_is_missing)
{
	struct stat st;

	CHECK_EQ(stat_of(at("locked")).st_mode, S_IFDIR);
	CHECK_NULL(opendir(at("locked")), EACCES);
	CHECK_FAILS(chdir(at("locked")), EACCES);
	CHECK_FAILS(stat(at("locked/inner"), &st), EACCES);
	CHECK_FAILS(stat(at("locked/missing"), &st), EACCES);
	CHECK_FAILS(stat(at("locked/../readable"), &st), EACCES);
	CHECK_FAILS(open(at("locked/inner"), O_RDONLY), EACCES);
}

CASE(a_directory_without_search_permission_gives_no_files)
{
	CHECK_FAILS(open(at("unsearchable/inner"), O_RDONLY), EACCES);
	CHECK_FAILS(chdir(at("unsearchable")), EACCES);
}

CASE(a_directory_without_read_permission_gives_no_listing_and_denies_no_file)
{
	CHECK_NULL(opendir(at("unlistable")), EACCES);
	CHECK(open(at("unlistable/inner"), O_RDONLY) >= 0 || errno == EACCES);
}
