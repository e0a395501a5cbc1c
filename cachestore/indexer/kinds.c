#include "cachestore/indexer/kinds.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/large.h"
#include "cachestore/indexer/merge.h"
#include "cachestore/util/hash_counter.h"

#define DEPTH_LIMIT (PATH_MAX / 2 + 1)

/* What a directory has in it. */
enum holdings {
	HOLDS_DIRECTORIES = 1 << 0,
	HOLDS_BULK_FILES = 1 << 1,
	HOLDS_SMALL_FILES = 1 << 2, /* that are live unless they lie too deep */
	HOLDS_LIVE_FILES = 1 << 3,
	HOLDS_NOTHING = 1 << 4,
};

/* The directory whose names are being read. */
struct directory {
	uint64_t id, scope;
	unsigned depth;
	bool is_in_wide_scope;
	bool is_matched; /* by a live pattern, itself or through a directory above it */
	uint64_t subdirectories;
	unsigned holdings;
	size_t length;
	char path[PATH_MAX + NAME_MAX + 1];
};

struct cs_kinds {
	struct cs_live_patterns *patterns;
	struct cs_hash_counter wide;	 /* 1 for the id of each such directory */
	struct cs_hash_counter suffixes; /* the files of each scope, depth and suffix */
	struct cs_hash_counter holdings; /* of the directories that differ from usual_holdings() */
	uint64_t small_files[DEPTH_LIMIT];
	unsigned bulk_depth; /* small files are bulk in directories of this depth or more */
	struct directory dir;
};

static bool is_wide(const struct cs_kinds *kinds, uint64_t id)
{
	return cs_hash_counter_get(&kinds->wide, id) > 0;
}

/* Whether a pattern matches that name in the current directory. */
static bool is_matched(struct cs_kinds *kinds, struct cs_bytes name, bool is_dir)
{
	struct directory *dir = &kinds->dir;
	char *end = dir->path + dir->length;

	if (!kinds->patterns || dir->is_matched)
		return dir->is_matched;
	if (dir->length > 0)
		*end++ = '/';
	*(char *)mempcpy(end, name.data, name.length) = '\0';
	return kinds->patterns->match(kinds->patterns, dir->path, is_dir);
}

static void step_down(struct cs_kinds *kinds, struct cs_bytes name)
{
	struct directory *dir = &kinds->dir;

	dir->is_matched = is_matched(kinds, name, true);
	dir->length += (dir->length > 0) + name.length;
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
	const char *end = path.data + path.length;
	struct directory *dir = &kinds->dir;

	memset(dir, 0, offsetof(struct directory, path));
	dir->id = dir->scope = CS_ROOT_ID;
	dir->is_in_wide_scope = is_wide(kinds, CS_ROOT_ID);
	for (const char *name = path.data, *slash; name < end; name = slash + 1) {
		slash = memchr(name, '/', end - name) ?: end;
		step_down(kinds, (struct cs_bytes){ name, slash - name });
	}
}

static uint64_t level_key(const struct directory *dir, const char *text, size_t length)
{
	return cs_hash(text, length, dir->scope + dir->depth);
}

/* The key under which directories that have only directories are counted. No suffix is a slash. */
static uint64_t branch_key(const struct directory *dir)
{
	return level_key(dir, "/", 1);
}

/* Digits alone are no suffix: they number the chunks of an array, or the parts of a file. */
static uint64_t suffix_key(const struct directory *dir, struct cs_bytes name)
{
	const char *end = name.data + name.length;
	const char *dot = memrchr(name.data, '.', name.length);

	for (const char *at = dot ? dot + 1 : end; at < end; at++)
		if (*at < '0' || *at > '9')
			return level_key(dir, dot, end - dot);
	return level_key(dir, "", 0);
}

/* Returns one of the holdings that are about files. */
static unsigned judge_file(struct cs_kinds *kinds, struct cs_bytes name,
			   const struct cs_entry *entry)
{
	if (is_matched(kinds, name, false))
		return HOLDS_LIVE_FILES;
	if (cs_hash_counter_get(&kinds->suffixes, suffix_key(&kinds->dir, name)) >= CS_BULK_MIN)
		return HOLDS_BULK_FILES;
	return entry->size < CS_LARGE_MIN ? HOLDS_SMALL_FILES : HOLDS_LIVE_FILES;
}

/* A dataset may have a directory for each sample, so only the unusual ones are remembered. */
static unsigned usual_holdings(bool is_in_wide_scope)
{
	return is_in_wide_scope ? HOLDS_BULK_FILES : HOLDS_LIVE_FILES;
}

static bool directory_is_bulk(const struct cs_kinds *kinds, uint64_t id, unsigned depth,
			      bool is_in_wide_scope)
{
	const unsigned holdings =
		cs_hash_counter_get(&kinds->holdings, id) ?: usual_holdings(is_in_wide_scope);

	return is_wide(kinds, id) || (holdings & HOLDS_BULK_FILES) ||
	       ((holdings & HOLDS_SMALL_FILES) && depth >= kinds->bulk_depth);
}

bool cs_kinds_root_is_bulk(const struct cs_kinds *kinds)
{
	return directory_is_bulk(kinds, CS_ROOT_ID, 0, false);
}

bool cs_kinds_is_bulk(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	const struct directory *dir = &kinds->dir;
	unsigned verdict;

	if (S_ISDIR(entry->mode))
		return !is_matched(kinds, name, true) &&
		       directory_is_bulk(kinds, entry->id, dir->depth + 1, dir->is_in_wide_scope);
	verdict = judge_file(kinds, name, entry);
	return verdict == HOLDS_BULK_FILES ||
	       (verdict == HOLDS_SMALL_FILES && dir->depth >= kinds->bulk_depth);
}

/* One reading of the listing. */
struct pass {
	struct cs_kinds *kinds;
	int (*take_name)(struct cs_kinds *kinds, struct cs_bytes name,
			 const struct cs_entry *entry);
	int (*leave_directory)(struct cs_kinds *kinds); /* may be NULL */
};

static int leave_directory(const struct pass *pass)
{
	return pass->leave_directory && pass->kinds->dir.id ? pass->leave_directory(pass->kinds)
							    : 0;
}

static int take_row(const struct cs_merge_row *row, void *arg)
{
	const struct pass *pass = arg;
	struct cs_entry entry;
	int rc;

	if (cs_key_dir(row->key) == 0)
		return 0;
	if (row->key.length == CS_KEY_HEAD) {
		rc = leave_directory(pass);
		cs_kinds_enter(pass->kinds, row->listed);
		return rc;
	}
	rc = cs_entry_decode(&entry, row->listed.data, row->listed.length);
	return rc < 0 ? rc : pass->take_name(pass->kinds, cs_key_name(row->key), &entry);
}

static int read_listing(struct cs_sorter *listing, struct pass pass)
{
	int rc;

	pass.kinds->dir.id = 0;
	rc = cs_merge(&(struct cs_merge_input){ .listing = listing }, take_row, &pass);
	return rc < 0 ? rc : leave_directory(&pass);
}

static int find_wide(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	(void)name;
	if (S_ISDIR(entry->mode) && ++kinds->dir.subdirectories == CS_BULK_MIN)
		return cs_hash_counter_add(&kinds->wide, kinds->dir.id, 1);
	return 0;
}

static int count_suffix(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	kinds->dir.holdings |= S_ISDIR(entry->mode) ? HOLDS_DIRECTORIES : HOLDS_LIVE_FILES;
	if (S_ISDIR(entry->mode))
		return 0;
	return cs_hash_counter_add(&kinds->suffixes, suffix_key(&kinds->dir, name), 1);
}

static int count_branch(struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;

	if (!dir->is_in_wide_scope || dir->holdings != HOLDS_DIRECTORIES)
		return 0;
	return cs_hash_counter_add(&kinds->suffixes, branch_key(dir), 1);
}

static int note_holding(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry)
{
	const unsigned holding =
		S_ISDIR(entry->mode) ? HOLDS_DIRECTORIES : judge_file(kinds, name, entry);

	kinds->dir.holdings |= holding;
	kinds->small_files[kinds->dir.depth] += holding == HOLDS_SMALL_FILES;
	return 0;
}

static bool is_usual(const struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;

	if (!dir->is_in_wide_scope)
		return !(dir->holdings & (HOLDS_BULK_FILES | HOLDS_SMALL_FILES));
	if (dir->holdings == HOLDS_DIRECTORIES)
		return cs_hash_counter_get(&kinds->suffixes, branch_key(dir)) >= CS_BULK_MIN;
	return dir->holdings & HOLDS_BULK_FILES;
}

static int store_holdings(struct cs_kinds *kinds)
{
	const struct directory *dir = &kinds->dir;

	if (is_usual(kinds))
		return 0;
	return cs_hash_counter_add(&kinds->holdings, dir->id, dir->holdings ?: HOLDS_NOTHING);
}

static unsigned find_bulk_depth(const struct cs_kinds *kinds)
{
	uint64_t live = 0;
	unsigned depth = 0;

	while (depth < DEPTH_LIMIT && (live += kinds->small_files[depth]) <= CS_LIVE_MAX)
		depth++;
	return depth;
}

int cs_kinds_open(struct cs_kinds **out, struct cs_sorter *listing,
		  struct cs_live_patterns *patterns)
{
	struct cs_kinds *kinds = calloc(1, sizeof(*kinds));
	int rc;

	if (!kinds)
		return -ENOMEM;
	rc = read_listing(listing, (struct pass){ kinds, find_wide });
	if (rc == 0)
		rc = read_listing(listing, (struct pass){ kinds, count_suffix, count_branch });
	kinds->patterns = patterns;
	if (rc == 0)
		rc = read_listing(listing, (struct pass){ kinds, note_holding, store_holdings });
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
	cs_hash_counter_release(&kinds->suffixes);
	cs_hash_counter_release(&kinds->holdings);
	free(kinds);
}
