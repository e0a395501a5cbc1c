/*
 * Applies the rules in kinds.h to a listing, in bounded memory.
 *
 * A listing has the names of each directory together, but the directories come in the order of
 * their ids, which are hashes. So a directory may come before its parent, and each rule needs a
 * whole pass before the next rule can use its result:
 *
 *   1. Find the wide directories, which fixes every scope.
 *   2. Count the files of each scope, depth and suffix, which says which files are bulk.
 *   3. Note what each directory contains, which says which directories are bulk.
 */
#include "cachestore/indexer/kinds.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/util/hash_counter.h"

/* Every directory is less deep than this, since a name and its slash take at least two bytes. */
#define DEPTH_LIMIT (PATH_MAX / 2 + 1)

/* Flags for what a directory contains. */
enum contents {
	HAS_DIRECTORIES = 1 << 0,
	HAS_BULK_FILES = 1 << 1,
	HAS_SMALL_FILES = 1 << 2, /* files that are live unless they lie at `bulk_depth` or below */
	HAS_LIVE_FILES = 1 << 3,
	HAS_NOTHING = 1 << 4, /* stands for no flags, because a hash counter cannot store 0 */
};

/* The directory whose names are being read. */
struct directory {
	uint64_t id;	/* 0 before a pass has entered its first directory */
	uint64_t scope; /* the id of the scope of its files */
	unsigned depth; /* 0 for the root */
	bool is_in_wide_scope;
	bool is_matched; /* a live pattern matches it, or a directory above it */
	uint64_t subdirectories;
	unsigned contents;
	size_t path_length;
	char path[PATH_MAX + NAME_MAX + 1]; /* kept only for matching the live patterns */
};

struct cs_kinds {
	struct cs_live_patterns *patterns;
	struct cs_hash_counter wide;	   /* 1 for the id of each wide directory */
	struct cs_hash_counter groups;	   /* counts by suffix_key() and branch_key() */
	struct cs_hash_counter contents;   /* by id, for each directory that is not typical */
	uint64_t small_files[DEPTH_LIMIT]; /* counts by the depth of their directory */
	unsigned bulk_depth; /* small files are bulk in directories of this depth or more */
	struct directory dir;
};

static bool is_wide(const struct cs_kinds *kinds, uint64_t id)
{
	return cs_hash_counter_get(&kinds->wide, id) > 0;
}

/*
 * Returns whether a live pattern applies to a name in the current directory. If it has to try the
 * patterns, it leaves the name's path in the directory's buffer, after the directory's own path.
 */
static bool is_matched(struct cs_kinds *kinds, struct cs_bytes name, bool is_dir)
{
	struct directory *dir = &kinds->dir;
	char *end = dir->path + dir->path_length;

	if (dir->is_matched)
		return true;
	if (!kinds->patterns)
		return false;
	if (dir->path_length > 0)
		*end++ = '/';
	end = mempcpy(end, name.data, name.length);
	*end = '\0';
	return kinds->patterns->match(kinds->patterns, dir->path, is_dir);
}

static void enter_subdirectory(struct cs_kinds *kinds, struct cs_bytes name)
{
	struct directory *dir = &kinds->dir;

	/* This also appends the name to the path, for as long as the path is needed. */
	dir->is_matched = is_matched(kinds, name, true);
	if (dir->path_length > 0)
		dir->path_length += strlen("/");
	dir->path_length += name.length;
	dir->id = cs_child_id(dir->id, name.data, name.length);
	dir->depth++;
	if (is_wide(kinds, dir->id)) {
		dir->scope = dir->id;
		dir->is_in_wide_scope = true;
	} else if (!dir->is_in_wide_scope) {
		dir->scope = dir->id;
	}
}

void cs_kinds_enter(struct cs_kinds *kinds, struct cs_bytes path)
{
	struct directory *dir = &kinds->dir;
	struct cs_bytes name;

	/* The path's buffer is left out, because it is large and there may be many directories. */
	memset(dir, 0, offsetof(struct directory, path));
	dir->id = CS_ROOT_ID;
	dir->scope = CS_ROOT_ID;
	dir->is_in_wide_scope = is_wide(kinds, CS_ROOT_ID);
	while (cs_dir_path_next(&path, &name))
		enter_subdirectory(kinds, name);
}

/* Names are counted in groups. A group has one scope, one depth and one label, such as a suffix. */
static uint64_t group_key(const struct directory *dir, const char *label, size_t length)
{
	return cs_hash(label, length, dir->scope + dir->depth);
}

/* A branch is a directory that has only subdirectories. Its label is one that no suffix can be. */
static uint64_t branch_key(const struct directory *dir)
{
	return group_key(dir, "/", 1);
}

static bool is_all_digits(const char *start, const char *end)
{
	for (const char *byte = start; byte < end; byte++)
		if (*byte < '0' || *byte > '9')
			return false;
	return true;
}

/* Digits alone are not a suffix, because they number the chunks of an array or a split file. */
static uint64_t suffix_key(const struct directory *dir, struct cs_bytes name)
{
	const char *end = name.data + name.length;
	const char *dot = memrchr(name.data, '.', name.length);

	if (!dot || is_all_digits(dot + 1, end))
		return group_key(dir, "", 0);
	return group_key(dir, dot, end - dot);
}

static bool is_bulk_group(const struct cs_kinds *kinds, uint64_t key)
{
	return cs_hash_counter_get(&kinds->groups, key) >= CS_BULK_MIN;
}

/* Returns the flag that a file gives the current directory. This needs the second pass's counts. */
static enum contents classify_file(struct cs_kinds *kinds, struct cs_bytes name,
				   const struct cs_entry *entry)
{
	if (is_matched(kinds, name, false))
		return HAS_LIVE_FILES;
	if (is_bulk_group(kinds, suffix_key(&kinds->dir, name)))
		return HAS_BULK_FILES;
	return entry->size < CS_LARGE_MIN ? HAS_SMALL_FILES : HAS_LIVE_FILES;
}

/* Returns whether those flags, on a directory at that depth, mean that it has a bulk file. */
static bool has_bulk_file(const struct cs_kinds *kinds, unsigned contents, unsigned depth)
{
	if (contents & HAS_BULK_FILES)
		return true;
	return (contents & HAS_SMALL_FILES) && depth >= kinds->bulk_depth;
}

static bool is_bulk_directory(const struct cs_kinds *kinds, uint64_t id, unsigned depth,
			      bool is_in_wide_scope)
{
	unsigned contents;

	if (is_wide(kinds, id))
		return true;
	contents = cs_hash_counter_get(&kinds->contents, id);
	/* Nothing is stored for a typical directory; see is_typical(). */
	if (contents == 0)
		return is_in_wide_scope;
	return has_bulk_file(kinds, contents, depth);
}

bool cs_kinds_root_is_bulk(const struct cs_kinds *kinds)
{
	return is_bulk_directory(kinds, CS_ROOT_ID, 0, false);
}

bool cs_kinds_is_bulk(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	const struct directory *dir = &kinds->dir;

	if (!S_ISDIR(entry->mode))
		return has_bulk_file(kinds, classify_file(kinds, name, entry), dir->depth);
	if (is_matched(kinds, name, true))
		return false;
	return is_bulk_directory(kinds, entry->id, dir->depth + 1, dir->is_in_wide_scope);
}

/* One pass over the listing. */
struct pass {
	struct cs_kinds *kinds;
	/* This is called for each name, with its directory as the current one. */
	int (*visit_name)(struct cs_kinds *kinds, struct cs_bytes name,
			  const struct cs_entry *entry);
	/* This is called after the last name of each directory. It may be NULL. */
	int (*finish_directory)(struct cs_kinds *kinds);
};

static int finish_directory(const struct pass *pass)
{
	if (!pass->finish_directory || pass->kinds->dir.id == 0)
		return 0;
	return pass->finish_directory(pass->kinds);
}

static int visit_row(const struct cs_merge_row *row, void *arg)
{
	const struct pass *pass = arg;
	struct cs_entry entry;
	int rc;

	if (row->type == CS_ROW_DIR_HEADER) {
		rc = finish_directory(pass);
		cs_kinds_enter(pass->kinds, row->listed);
		return rc;
	}
	if (row->type != CS_ROW_NAME)
		return 0;
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	if (rc < 0)
		return rc;
	return pass->visit_name(pass->kinds, cs_key_name(row->key), &entry);
}

static int run_pass(struct pass *pass, const struct cs_merge_input *listing)
{
	int rc;

	pass->kinds->dir.id = 0;
	rc = cs_merge(listing, visit_row, pass);
	if (rc < 0)
		return rc;
	return finish_directory(pass);
}

/* The first pass finds the wide directories. */

static int count_subdirectory(struct cs_kinds *kinds, struct cs_bytes name,
			      const struct cs_entry *entry)
{
	struct directory *dir = &kinds->dir;

	(void)name;
	if (!S_ISDIR(entry->mode))
		return 0;
	dir->subdirectories++;
	if (dir->subdirectories != CS_BULK_MIN)
		return 0;
	return cs_hash_counter_add(&kinds->wide, dir->id, 1);
}

static int find_wide_directories(struct cs_kinds *kinds, const struct cs_merge_input *listing)
{
	struct pass pass = { .kinds = kinds, .visit_name = count_subdirectory };

	return run_pass(&pass, listing);
}

/* The second pass counts the files, and the branches, in each group. */

static int count_suffix(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	struct directory *dir = &kinds->dir;

	if (S_ISDIR(entry->mode)) {
		dir->contents |= HAS_DIRECTORIES;
		return 0;
	}
	/* Files cannot be classified yet, but any flag shows that the directory is not a branch. */
	dir->contents |= HAS_LIVE_FILES;
	return cs_hash_counter_add(&kinds->groups, suffix_key(dir, name), 1);
}

static int count_branch(struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;

	if (!dir->is_in_wide_scope || dir->contents != HAS_DIRECTORIES)
		return 0;
	return cs_hash_counter_add(&kinds->groups, branch_key(dir), 1);
}

static int count_groups(struct cs_kinds *kinds, const struct cs_merge_input *listing)
{
	struct pass pass = {
		.kinds = kinds,
		.visit_name = count_suffix,
		.finish_directory = count_branch,
	};

	return run_pass(&pass, listing);
}

/* The third pass records what each directory contains, and counts the small files. */

static int note_name(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	enum contents flag = HAS_DIRECTORIES;

	if (!S_ISDIR(entry->mode))
		flag = classify_file(kinds, name, entry);
	kinds->dir.contents |= flag;
	if (flag == HAS_SMALL_FILES)
		kinds->small_files[kinds->dir.depth]++;
	return 0;
}

/*
 * A dataset may have a directory for each sample, which would be too many to remember. So a typical
 * directory is not recorded. In a wide scope it is typical to be bulk, and elsewhere to be live.
 */
static bool is_typical(const struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;

	if (!dir->is_in_wide_scope)
		return !(dir->contents & (HAS_BULK_FILES | HAS_SMALL_FILES));
	if (dir->contents == HAS_DIRECTORIES)
		return is_bulk_group(kinds, branch_key(dir));
	return dir->contents & HAS_BULK_FILES;
}

static int record_unless_typical(struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;
	const unsigned contents = dir->contents != 0 ? dir->contents : HAS_NOTHING;

	if (is_typical(kinds))
		return 0;
	return cs_hash_counter_add(&kinds->contents, dir->id, contents);
}

static int record_contents(struct cs_kinds *kinds, const struct cs_merge_input *listing)
{
	struct pass pass = {
		.kinds = kinds,
		.visit_name = note_name,
		.finish_directory = record_unless_typical,
	};

	return run_pass(&pass, listing);
}

/* Returns the first depth whose small files would bring the live ones to more than CS_LIVE_MAX. */
static unsigned find_bulk_depth(const struct cs_kinds *kinds)
{
	uint64_t live_files = 0;

	for (unsigned depth = 0; depth < DEPTH_LIMIT; depth++) {
		live_files += kinds->small_files[depth];
		if (live_files > CS_LIVE_MAX)
			return depth;
	}
	return DEPTH_LIMIT;
}

int cs_kinds_open(struct cs_kinds **out, const struct cs_merge_input *listing,
		  struct cs_live_patterns *patterns)
{
	struct cs_kinds *kinds = calloc(1, sizeof(*kinds));
	int rc;

	if (!kinds)
		return -ENOMEM;
	rc = find_wide_directories(kinds, listing);
	if (rc == 0)
		rc = count_groups(kinds, listing);
	/* The first two passes do not depend on the patterns, so they are spared the matching. */
	kinds->patterns = patterns;
	if (rc == 0)
		rc = record_contents(kinds, listing);
	if (rc < 0) {
		cs_kinds_close(kinds);
		return rc;
	}
	kinds->bulk_depth = find_bulk_depth(kinds);
	*out = kinds;
	return 0;
}

void cs_kinds_close(struct cs_kinds *kinds)
{
	if (!kinds)
		return;
	cs_hash_counter_release(&kinds->wide);
	cs_hash_counter_release(&kinds->groups);
	cs_hash_counter_release(&kinds->contents);
	free(kinds);
}
