/* Steps in which libc visits many names for its caller: glob, nftw and fts. */
#include <fts.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "tests/differential/steps.h"

#define DEPTH_MAX 2 /* for walks that can be pruned */

/* How long a path may grow during a walk depends on the way of walking, so roots are short. */
static void choose_root(char path[TEXT_MAX])
{
	do
		choose_path(path, AT_FDCWD, WANT_DIRECTORY);
	while (strlen(path) > PATH_MAX / 2);
}

static void make_pattern(char *pattern, const char *path)
{
	const char *wildcards =
		PICK_TEXT("/*", "/*", "/*/*", "/*/", "/.*", "/[a-m]*", "/*.jpg", "");

	/* Wildcards after an empty path would match at the machine's root. */
	if (!*path)
		path = ".";
	for (; *path; path++) {
		if (strchr("*?[\\", *path))
			*pattern++ = '\\';
		*pattern++ = *path;
	}
	memcpy(pattern, wildcards, strlen(wildcards) + 1);
}

static void expand_pattern(void)
{
	int flags =
		sometimes(3, GLOB_MARK) | sometimes(5, GLOB_ONLYDIR) | sometimes(5, GLOB_NOCHECK);
	char path[TEXT_MAX], pattern[2 * TEXT_MAX + 16];
	union {
		glob_t plain;
		glob64_t wide;
	} found = { 0 };

	choose_root(path);
	make_pattern(pattern, path);
	trace("pattern = %s", pattern);
	SHOW_FLAGS(flags);
	if (ONE_OF(WAY(library(glob(pattern, flags, NULL, &found.plain))),
		   WAY(library(glob64(pattern, flags, NULL, &found.wide)))) != 0)
		return;
	for (size_t i = 0; i < found.plain.gl_pathc; i++)
		trace("  %s", found.plain.gl_pathv[i]);
	trace("  %zu in all", found.plain.gl_pathc);
	globfree(&found.plain);
}

/* nftw gives its callback no argument. */
static struct listing visited;
static int walk_flags;

static int visit(const char *path, const struct stat *st, int type, struct FTW *place)
{
	const char *nearby = walk_flags & FTW_CHDIR ? path + place->base : path;
	struct stat again;

	listing_add(&visited, type == FTW_NS ? NULL : st,
		    "%s, type %d, level %d, base %d, lstat %d", path, type, place->level,
		    place->base, lstat(nearby, &again));
	if (place->level == 0)
		listing_add(&visited, NULL, "the root comes %s",
			    visited.count > 1 ? "last" : "first");
	if (walk_flags & FTW_ACTIONRETVAL && type == FTW_D && place->level == DEPTH_MAX - 1)
		return FTW_SKIP_SUBTREE;
	return 0;
}

static int visit64(const char *path, const struct stat64 *st, int type, struct FTW *place)
{
	return visit(path, (const struct stat *)st, type, place);
}

static void walk_by_nftw(void)
{
	int descriptors = PICK(2, 20);
	char path[TEXT_MAX];

	walk_flags = FTW_PHYS | sometimes(3, FTW_DEPTH) | sometimes(4, FTW_CHDIR) |
		     sometimes(4, FTW_MOUNT) | sometimes(2, FTW_ACTIONRETVAL);
	choose_root(path);
	SHOW_FLAGS(walk_flags);
	if (ONE_OF(WAY(library(nftw(path, visit, descriptors, walk_flags))),
		   WAY(library(nftw64(path, visit64, descriptors, walk_flags)))) == 0)
		listing_trace(&visited);
	listing_discard(&visited);
}

/* Which path leads to a directory first depends on the order of entries, so none is noted. */
static int visit_through_links(const char *path, const struct stat *st, int type)
{
	const char *slash = strrchr(path, '/');

	if (type == FTW_F)
		listing_add(&visited, NULL, "%s, size %ld", slash ? slash + 1 : path, st->st_size);
	else
		listing_add(&visited, NULL, "type %d", type);
	return 0;
}

/* Likewise, a bad link ends the walk, and errno tells which came first. */
static void walk_by_ftw(void)
{
	char path[TEXT_MAX];

	choose_root(path);
	if (CALL(library(!!ftw(path, visit_through_links, 20))) == 0)
		listing_trace(&visited);
	listing_discard(&visited);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void trace_fts_entry(const FTSENT *entry)
{
	bool failed = entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR ||
		      entry->fts_info == FTS_DNR;

	/* glibc drops a root's last slash once it has found that directory to be empty. */
	int length = (int)strlen(entry->fts_path);

	while (length > 0 && entry->fts_path[length - 1] == '/')
		length--;
	trace("  %.*s, name %s, info %d, level %d, errno %d", length, entry->fts_path,
	      entry->fts_name, entry->fts_info, entry->fts_level, failed ? entry->fts_errno : 0);
	if (!failed)
		describe_stat(entry->fts_statp);
}

static void walk_by_fts(void)
{
	int options = one_in(3) ? FTS_LOGICAL : FTS_PHYSICAL | sometimes(4, FTS_XDEV);
	char path[TEXT_MAX], *roots[] = { path, NULL };
	FTS *fts = NULL;
	FTSENT *entry;

	options |= sometimes(2, FTS_NOCHDIR) | sometimes(3, FTS_COMFOLLOW);
	choose_root(path);
	SHOW_FLAGS(options);
	if (CALL(non_null(fts = fts_open(roots, options, by_name))))
		return;
	while (CALL(library((entry = fts_read(fts)) != NULL))) {
		trace_fts_entry(entry);
		if (entry->fts_info != FTS_D)
			continue;
		if (entry->fts_level == DEPTH_MAX || one_in(4))
			CALL(fts_set(fts, entry, FTS_SKIP));
		else if (one_in(4))
			for (FTSENT *child = fts_children(fts, 0); child; child = child->fts_link)
				trace("  child %s, info %d", child->fts_name, child->fts_info);
	}
	CALL(library(fts_close(fts)));
}

const struct step walk_steps[] = {
	{ 10, expand_pattern }, { 3, walk_by_nftw }, { 1, walk_by_ftw }, { 2, walk_by_fts }, { 0 },
};
