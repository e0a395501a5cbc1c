/* The functions with which glibc itself lists and walks directories. */
#include <fts.h>
#include <ftw.h>
#include <glob.h>

#include "tests/cases/cases.h"

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

CASE(scandir_filters_and_sorts)
{
	struct dirent64 **list64;
	struct dirent **list;

	CHECK_EQ(scandir(at("many"), &list, is_visible, versionsort), MANY);
	for (int i = 0; i < MANY; i++) {
		CHECK_TEXT(list[i]->d_name, text("%d", i));
		free(list[i]);
	}
	free(list);
	CHECK_EQ(scandir64(at("long"), &list64, NULL, alphasort64), LONG_NAMES + 2);
	CHECK_EQ(scandirat(open_directory("dir"), "sub", &list, is_visible, NULL), 1);
	CHECK_TEXT(list[0]->d_name, "deep");
	CHECK_EQ(scandirat64(AT_FDCWD, at("empty"), &list64, NULL, NULL), 2);
	CHECK_FAILS(scandir(at("missing"), &list, NULL, NULL), ENOENT);
}

CASE(glob_matches_names_in_the_tree)
{
	glob64_t found64;
	glob_t found;

	CHECK_EQ(glob(at("d?r/*"), GLOB_MARK, NULL, &found), 0);
	CHECK_EQ(glob(at("{lines,missing}"), GLOB_APPEND | GLOB_BRACE, NULL, &found), 0);
	CHECK_EQ(found.gl_pathc, 3);
	CHECK_TEXT(found.gl_pathv[0], at("dir/file"));
	CHECK_TEXT(found.gl_pathv[1], at("dir/sub/"));
	CHECK_TEXT(found.gl_pathv[2], at("lines"));
	CHECK(!(found.gl_flags & GLOB_ALTDIRFUNC));
	globfree(&found);
	CHECK(glob64(at("many/*"), 0, NULL, &found64) == 0 && found64.gl_pathc == MANY);
	CHECK_EQ(glob(at("dir/*.jpg"), 0, NULL, &found), GLOB_NOMATCH);
}

CASE(glob_finds_its_way_into_the_tree_from_above)
{
	glob_t found;

	CHECK_EQ(glob(beside("*/dir/sub/*"), 0, NULL, &found), 0);
	CHECK_EQ(found.gl_pathc, 1);
	CHECK_TEXT(found.gl_pathv[0], at("dir/sub/deep"));
}

/* What a walk has met, by FTW_ or FTS_ type. */
static long met[16], bytes_met;

static int note(const char *path, const struct stat *st, int type)
{
	CHECK(strncmp(path, root, strlen(root)) == 0);
	met[type]++;
	if (type == FTW_F)
		bytes_met += st->st_size;
	return 0;
}

static int note_nested(const char *path, const struct stat *st, int type, struct FTW *place)
{
	CHECK_EQ(path[place->base - 1], '/');
	return note(path, st, type);
}

static int note_nested64(const char *path, const struct stat64 *st, int type, struct FTW *place)
{
	return note_nested(path, (const struct stat *)st, type, place);
}

CASE(ftw_visits_everything)
{
	MUST(ftw(at("dir"), note, 1));
	CHECK(met[FTW_D] == 2 && met[FTW_F] == 2 && bytes_met == FILE_SIZE + DEEP_SIZE);
	CHECK_FAILS(ftw(at("missing"), note, 1), ENOENT);
}

CASE(nftw_can_visit_directories_last_and_leave_links_alone)
{
	MUST(nftw(at("dir"), note_nested, 4, FTW_DEPTH | FTW_MOUNT));
	CHECK(met[FTW_DP] == 2 && met[FTW_D] == 0 && met[FTW_F] == 2);
	MUST(nftw64(at("links"), note_nested64, 4, FTW_PHYS));
	CHECK(met[FTW_SL] == 9 && met[FTW_F] == 2);
}

static int read_from_here(const char *path, const struct stat *st, int type, struct FTW *place)
{
	if (type == FTW_F)
		CHECK(reads_whole(open(path + place->base, O_RDONLY), st->st_size));
	return note(path, st, type);
}

CASE(nftw_can_change_into_each_directory_and_back)
{
	struct stat start = stat_of(".");

	MUST(nftw(at("dir"), read_from_here, 4, FTW_CHDIR));
	CHECK_EQ(met[FTW_F], 2);
	CHECK(same_file(stat_of("."), start));
}

static int skip_sub(const char *path, const struct stat *st, int type, struct FTW *place)
{
	note(path, st, type);
	return strcmp(path + place->base, "sub") == 0 ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
}

CASE(nftw_can_skip_a_subtree)
{
	MUST(nftw(at("dir"), skip_sub, 4, FTW_ACTIONRETVAL));
	CHECK(met[FTW_D] == 2 && bytes_met == FILE_SIZE);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* The names in the order of their visits, each with its level. */
static char *fts_order(char *path, int options)
{
	FTS *walk = MUST(fts_open((char *[]){ path, NULL }, options, by_name));
	char *order = "";

	for (const FTSENT *entry; (entry = fts_read(walk));) {
		order = text("%s%d:%s ", order, entry->fts_level, entry->fts_name);
		if (entry->fts_info == FTS_F)
			CHECK(reads_whole(open(entry->fts_accpath, O_RDONLY),
					  entry->fts_statp->st_size));
	}
	CHECK_EQ(errno, 0);
	MUST(fts_close(walk));
	return order;
}

CASE(fts_visits_everything_in_order)
{
	const char *order = "0:dir 1:file 1:sub 2:deep 1:sub 0:dir ";

	CHECK_TEXT(fts_order(at("dir"), FTS_PHYSICAL), order);
	CHECK_TEXT(fts_order(at("dir"), FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV), order);
	CHECK_TEXT(fts_order(at("links/sub"), FTS_LOGICAL), "0:sub 1:deep 0:sub ");
	CHECK_TEXT(fts_order(at("links/sub"), FTS_PHYSICAL), "0:sub ");
}

CASE(fts_lists_children_and_skips_a_subtree)
{
	FTS64 *walk = MUST(fts64_open((char *[]){ at("dir"), NULL }, FTS_PHYSICAL, NULL));
	long children = 0;

	CHECK_EQ(MUST(fts64_read(walk))->fts_info, FTS_D);
	for (const FTSENT64 *child = fts64_children(walk, 0); child; child = child->fts_link)
		children++;
	CHECK_EQ(children, 2);
	for (FTSENT64 *entry; (entry = fts64_read(walk));) {
		met[entry->fts_info]++;
		if (entry->fts_info == FTS_D)
			MUST(fts64_set(walk, entry, FTS_SKIP));
	}
	CHECK_EQ(met[FTS_F], 1);
	MUST(fts64_close(walk));
}
