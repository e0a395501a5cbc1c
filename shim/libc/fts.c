/*
 * The fts(3) tree walker, for walks that may meet a dataset; see tree.h. It is built on the shim's
 * own opendir() and stat(), and uses glibc's public structures.
 *
 * `fts_cur` is the entry that was returned last. Each entry links to its next sibling and to its
 * parent, and is freed when the walk moves past it. `fts_child` holds the children of `fts_cur`
 * from when they are read until the walk descends to them.
 *
 * This walker never changes directory, so an entry's fts_accpath is always its fts_path.
 */
#include <dirent.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "shim/libc/libc.h"
#include "shim/libc/tree.h"

/* Marks our streams, in a bit of fts_options that glibc does not use. */
#define OPTION_OURS (1 << 30)

/* An entry's attributes follow its strings, at a multiple of this. */
#define STAT_ALIGNMENT 16

typedef int entry_comparison(const FTSENT **, const FTSENT **);

static bool is_ours(const FTS *fts)
{
	return fts->fts_options & OPTION_OURS;
}

static bool is_dots(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* fts_name is declared with one byte, so the compiler must not see a longer name go into it. */
static char *name_of(FTSENT *entry)
{
	return (char *)entry + offsetof(FTSENT, fts_name);
}

/* Returns the length of a directory's path, without any slash at its end. */
static size_t length_without_slash(const FTSENT *dir)
{
	const size_t length = dir->fts_pathlen;

	return dir->fts_path[length - 1] == '/' ? length - 1 : length;
}

/*
 * Allocates an entry, or returns NULL with errno set. One block holds the entry, its name, its path
 * and its attributes. The path of a root, and of the entry above the roots, is just its name.
 */
static FTSENT *entry_create(FTSENT *parent, const char *name)
{
	const bool is_below_root = parent && parent->fts_level >= FTS_ROOTLEVEL;
	const size_t name_offset = is_below_root ? length_without_slash(parent) + 1 : 0;
	const size_t name_length = strlen(name);
	const size_t path_length = name_offset + name_length;
	/* FTSENT already has space for the name's NUL. */
	const size_t stat_offset =
		roundup(sizeof(FTSENT) + name_length + path_length + 1, STAT_ALIGNMENT);
	FTSENT *entry;
	char *path;

	/* fts_pathlen is an unsigned short. */
	if (path_length >= USHRT_MAX)
		return shim_return_pointer(-ENAMETOOLONG);
	entry = calloc(1, stat_offset + sizeof(struct stat));
	if (!entry)
		return shim_return_pointer(-ENOMEM);

	path = stpcpy(name_of(entry), name) + 1;
	if (is_below_root) {
		memcpy(path, parent->fts_path, name_offset - 1);
		path[name_offset - 1] = '/';
	}
	stpcpy(path + name_offset, name);

	entry->fts_path = path;
	entry->fts_accpath = path;
	entry->fts_statp = (struct stat *)((char *)entry + stat_offset);
	entry->fts_namelen = name_length;
	entry->fts_pathlen = path_length;
	entry->fts_parent = parent;
	entry->fts_level = parent ? parent->fts_level + 1 : FTS_ROOTPARENTLEVEL;
	entry->fts_instr = FTS_NOINSTR;
	return entry;
}

static void free_list(FTSENT *entry)
{
	while (entry) {
		FTSENT *next = entry->fts_link;

		free(entry);
		entry = next;
	}
}

static void free_children(FTS *fts)
{
	free_list(fts->fts_child);
	fts->fts_child = NULL;
}

/*
 * Records a directory's identity, and returns its fts_info. FTS_DC means that it is its own
 * ancestor.
 */
static int classify_dir(FTSENT *entry)
{
	entry->fts_dev = entry->fts_statp->st_dev;
	entry->fts_ino = entry->fts_statp->st_ino;
	entry->fts_nlink = entry->fts_statp->st_nlink;
	if (entry->fts_level > FTS_ROOTLEVEL && is_dots(entry->fts_name))
		return FTS_DOT;
	for (FTSENT *up = entry->fts_parent; up->fts_level >= FTS_ROOTLEVEL; up = up->fts_parent) {
		if (up->fts_dev == entry->fts_dev && up->fts_ino == entry->fts_ino) {
			entry->fts_cycle = up;
			return FTS_DC;
		}
	}
	return FTS_D;
}

/* Sets an entry's attributes and its fts_info. */
static void stat_entry(const FTS *fts, FTSENT *entry, bool follow)
{
	struct stat *st = entry->fts_statp;
	long rc;

	if (fts->fts_options & FTS_LOGICAL)
		follow = true;
	rc = SHIM_RESULT(fstatat(AT_FDCWD, entry->fts_path, st, follow ? 0 : AT_SYMLINK_NOFOLLOW));
	if (rc < 0 && follow && SHIM_RESULT(lstat(entry->fts_path, st)) == 0) {
		entry->fts_info = FTS_SLNONE;
	} else if (rc < 0) {
		*st = (struct stat){ 0 };
		entry->fts_errno = (int)-rc;
		entry->fts_info = FTS_NS;
	} else if (S_ISDIR(st->st_mode)) {
		entry->fts_info = classify_dir(entry);
	} else if (S_ISLNK(st->st_mode)) {
		entry->fts_info = FTS_SL;
	} else if (S_ISREG(st->st_mode)) {
		entry->fts_info = FTS_F;
	} else {
		entry->fts_info = FTS_DEFAULT;
	}
}

/* Merges two sorted lists. Of two equal entries, the one from `left` comes first. */
static FTSENT *merge_lists(const FTS *fts, FTSENT *left, FTSENT *right)
{
	FTSENT *head = NULL;
	FTSENT **tail = &head;

	while (left && right) {
		if (fts->fts_compar(&left, &right) <= 0) {
			*tail = left;
			left = left->fts_link;
		} else {
			*tail = right;
			right = right->fts_link;
		}
		tail = &(*tail)->fts_link;
	}
	*tail = left ? left : right;
	return head;
}

/*
 * Sorts a list of exactly `count` entries, if the program gave a comparison. Returns its new head.
 */
static FTSENT *sort_list(const FTS *fts, FTSENT *list, size_t count)
{
	const size_t left_count = count / 2;
	FTSENT *last_of_left = list;
	FTSENT *left, *right;

	if (!fts->fts_compar || count < 2)
		return list;
	for (size_t i = 1; i < left_count; i++)
		last_of_left = last_of_left->fts_link;
	right = last_of_left->fts_link;
	last_of_left->fts_link = NULL;

	left = sort_list(fts, list, left_count);
	right = sort_list(fts, right, count - left_count);
	return merge_lists(fts, left, right);
}

/* With FTS_NOSTAT, a physical walk needs the attributes only of what may be a directory. */
static bool needs_stat(const FTS *fts, const struct dirent *found)
{
	if (!(fts->fts_options & FTS_NOSTAT) || !(fts->fts_options & FTS_PHYSICAL))
		return true;
	return found->d_type == DT_DIR || found->d_type == DT_UNKNOWN;
}

/*
 * Sets fts_child to the entries of `dir`. Returns -1 with errno set if the directory cannot be
 * opened, or if an entry cannot be created. The latter also sets FTS_STOP, which ends the walk.
 */
static int read_children(FTS *fts, FTSENT *dir, bool names_only)
{
	DIR *stream = opendir(dir->fts_path);
	FTSENT **tail = &fts->fts_child;
	size_t count = 0;

	free_children(fts);
	if (!stream)
		return -1;
	for (const struct dirent *found = readdir(stream); found; found = readdir(stream)) {
		FTSENT *child;

		if (is_dots(found->d_name) && !(fts->fts_options & FTS_SEEDOT))
			continue;
		child = entry_create(dir, found->d_name);
		if (!child) {
			fts->fts_options |= FTS_STOP;
			break;
		}
		child->fts_info = FTS_NSOK;
		if (!names_only && needs_stat(fts, found))
			stat_entry(fts, child, false);
		*tail = child;
		tail = &child->fts_link;
		count++;
	}
	closedir(stream);
	fts->fts_child = sort_list(fts, fts->fts_child, count);

	/* FTS_NAMEONLY records that the children must be read again before the walk descends. */
	if (names_only)
		fts->fts_options |= FTS_NAMEONLY;
	else
		fts->fts_options &= ~FTS_NAMEONLY;
	return fts->fts_options & FTS_STOP ? -1 : 0;
}

/* The entries that remain are the current one, its later siblings, and the same for each parent. */
static int close_stream(FTS *fts)
{
	FTSENT *entry = fts->fts_cur;

	while (entry) {
		FTSENT *next = entry->fts_link ? entry->fts_link : entry->fts_parent;

		free(entry);
		entry = next;
	}
	free_list(fts->fts_child);
	free(fts);
	return 0;
}

/*
 * Creates an entry for each root, under one parent. The walk starts on a further entry, which is
 * never returned and has the first root as its next sibling.
 */
static int add_roots(FTS *fts, char *const *paths)
{
	FTSENT *parent = entry_create(NULL, "");
	FTSENT *start, **tail;
	size_t count;

	if (!parent)
		return -ENOMEM;
	start = entry_create(parent, "");
	if (!start) {
		free(parent);
		return -ENOMEM;
	}
	start->fts_info = FTS_INIT;
	fts->fts_cur = start;

	tail = &start->fts_link;
	for (count = 0; paths[count]; count++) {
		FTSENT *root;

		if (*paths[count] == '\0')
			return -ENOENT;
		root = entry_create(parent, paths[count]);
		if (!root)
			return -errno;
		stat_entry(fts, root, fts->fts_options & FTS_COMFOLLOW);
		*tail = root;
		tail = &root->fts_link;
	}
	start->fts_link = sort_list(fts, start->fts_link, count);
	return 0;
}

static bool any_may_meet_dataset(char *const *paths, int options)
{
	for (char *const *path = paths; *path; path++)
		if (tree_may_meet_dataset(*path, options & FTS_LOGICAL))
			return true;
	return false;
}

SHIM_EXPORT FTS *fts_open(char *const *paths, int options, entry_comparison *compare)
{
	FTS *fts;
	int rc;

	/* Options that are not valid are left for glibc to refuse. */
	if (!any_may_meet_dataset(paths, options) || (options & ~FTS_OPTIONMASK))
		return REAL(fts_open)(paths, options, compare);
	fts = calloc(1, sizeof(*fts));
	if (!fts)
		return NULL;
	fts->fts_options = options | FTS_NOCHDIR | OPTION_OURS;
	fts->fts_compar = (int (*)(const void *, const void *))compare;
	rc = add_roots(fts, paths);
	if (rc < 0) {
		close_stream(fts);
		return shim_return_pointer(rc);
	}
	return fts;
}
SHIM_ALIAS(fts64_open, fts_open);

/*
 * As in glibc, a root's name is its whole path until the walk reaches it, and then its last
 * component.
 */
static FTSENT *start_root(FTS *fts, FTSENT *root)
{
	const char *slash = strrchr(root->fts_path, '/');

	if (slash && strcmp(root->fts_path, "/") != 0) {
		root->fts_namelen = strlen(slash + 1);
		stpcpy(name_of(root), slash + 1);
	}
	fts->fts_dev = root->fts_dev;
	return root;
}

/*
 * The current entry is a directory whose children are all done. Returns NULL at the end of the
 * walk.
 */
static FTSENT *finish_dir(FTS *fts)
{
	FTSENT *dir = fts->fts_cur;

	if (dir->fts_level == FTS_ROOTPARENTLEVEL) {
		free(dir);
		fts->fts_cur = NULL;
		errno = 0; /* this tells the end from a failure */
		return NULL;
	}
	dir->fts_info = dir->fts_errno ? FTS_ERR : FTS_DP;
	return dir;
}

/* Whether the program has asked, with fts_set(), to skip an entry that it has not reached yet. */
static bool is_skipped(const FTSENT *entry)
{
	return entry->fts_level > FTS_ROOTLEVEL && entry->fts_instr == FTS_SKIP;
}

/* Frees the current entry, and goes to its next sibling or back to its parent. */
static FTSENT *advance(FTS *fts)
{
	FTSENT *sibling;

	do {
		FTSENT *done = fts->fts_cur;

		sibling = done->fts_link;
		fts->fts_cur = sibling ? sibling : done->fts_parent;
		free(done);
	} while (sibling && is_skipped(sibling));

	if (!sibling)
		return finish_dir(fts);
	if (sibling->fts_level == FTS_ROOTLEVEL)
		return start_root(fts, sibling);
	if (sibling->fts_instr == FTS_FOLLOW) {
		sibling->fts_instr = FTS_NOINSTR;
		stat_entry(fts, sibling, true);
	}
	return sibling;
}

/*
 * Goes to the first child of the current entry, `dir`. If there is none to go to, it returns `dir`
 * once more, as finished or as unreadable.
 */
static FTSENT *descend(FTS *fts, FTSENT *dir, int instruction)
{
	const bool has_children = fts->fts_child && !(fts->fts_options & FTS_NAMEONLY);
	const bool is_out_of_bounds = (fts->fts_options & FTS_XDEV) && dir->fts_dev != fts->fts_dev;

	if (instruction == FTS_SKIP || is_out_of_bounds) {
		free_children(fts);
	} else if (!has_children && read_children(fts, dir, false) < 0) {
		dir->fts_errno = errno;
		dir->fts_info = FTS_DNR;
		return fts->fts_options & FTS_STOP ? NULL : dir;
	}
	if (!fts->fts_child) {
		dir->fts_info = FTS_DP;
		return dir;
	}
	fts->fts_cur = fts->fts_child;
	fts->fts_child = NULL;
	return fts->fts_cur;
}

static bool is_link(const FTSENT *entry)
{
	return entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE;
}

/* fts_set() needs no wrapper. It only stores an instruction in an entry, and this acts on it. */
SHIM_EXPORT FTSENT *fts_read(FTS *fts)
{
	FTSENT *entry = fts->fts_cur;
	int instruction;

	if (!is_ours(fts))
		return REAL(fts_read)(fts);
	if (!entry || (fts->fts_options & FTS_STOP))
		return NULL;
	instruction = entry->fts_instr;
	entry->fts_instr = FTS_NOINSTR;
	if (instruction == FTS_AGAIN || (instruction == FTS_FOLLOW && is_link(entry))) {
		stat_entry(fts, entry, instruction == FTS_FOLLOW);
		return entry;
	}
	if (entry->fts_info == FTS_D)
		return descend(fts, entry, instruction);
	return advance(fts);
}
SHIM_ALIAS(fts64_read, fts_read);

SHIM_EXPORT FTSENT *fts_children(FTS *fts, int instruction)
{
	FTSENT *entry = fts->fts_cur;

	if (!is_ours(fts))
		return REAL(fts_children)(fts, instruction);
	if (instruction != 0 && instruction != FTS_NAMEONLY)
		return shim_return_pointer(-EINVAL);
	errno = 0; /* this tells an empty list from a failure */
	if (!entry || (fts->fts_options & FTS_STOP))
		return NULL;
	/* Before the first fts_read(), the children are the roots. */
	if (entry->fts_info == FTS_INIT)
		return entry->fts_link;
	if (entry->fts_info != FTS_D)
		return NULL;
	if (read_children(fts, entry, instruction == FTS_NAMEONLY) < 0)
		return NULL;
	return fts->fts_child;
}
SHIM_ALIAS(fts64_children, fts_children);

SHIM_EXPORT int fts_close(FTS *fts)
{
	return is_ours(fts) ? close_stream(fts) : REAL(fts_close)(fts);
}
SHIM_ALIAS(fts64_close, fts_close);
