/* fts. Ours never changes directory, so an entry's fts_accpath is always its fts_path. */
#include <dirent.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "shim/libc/libc.h"
#include "shim/libc/tree.h"

/* Marks our streams, in a bit of fts_options that glibc does not use. */
#define OPTION_OURS (1 << 30)

typedef int entry_order(const FTSENT **, const FTSENT **);

static bool is_ours(const FTS *fts)
{
	return fts->fts_options & OPTION_OURS;
}

static bool is_dots(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* One block holds the entry, its name, its path and its attributes. */
static FTSENT *entry_create(FTSENT *parent, const char *name)
{
	const bool joins = parent && parent->fts_level >= FTS_ROOTLEVEL;
	const size_t dir =
		joins ? parent->fts_pathlen - (parent->fts_path[parent->fts_pathlen - 1] == '/')
		      : 0;
	const size_t name_length = strlen(name), path_length = dir + joins + name_length;
	const size_t head = (sizeof(FTSENT) + name_length + path_length + 1 + 15) & ~(size_t)15;
	FTSENT *entry = path_length < USHRT_MAX ? calloc(1, head + sizeof(struct stat)) : NULL;
	char *path;

	if (!entry)
		return shim_return_pointer(path_length < USHRT_MAX ? -ENOMEM : -ENAMETOOLONG);
	path = stpcpy((char *)entry + offsetof(FTSENT, fts_name), name) + 1;
	entry->fts_path = entry->fts_accpath = path;
	if (joins)
		path = stpcpy(mempcpy(path, parent->fts_path, dir), "/");
	stpcpy(path, name);
	entry->fts_statp = (struct stat *)((char *)entry + head);
	entry->fts_namelen = name_length;
	entry->fts_pathlen = path_length;
	entry->fts_parent = parent;
	entry->fts_level = parent ? parent->fts_level + 1 : FTS_ROOTPARENTLEVEL;
	entry->fts_instr = FTS_NOINSTR;
	return entry;
}

static void free_list(FTSENT *entry)
{
	for (FTSENT *next; entry; entry = next) {
		next = entry->fts_link;
		free(entry);
	}
}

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

static void examine(const FTS *fts, FTSENT *entry, bool follow)
{
	struct stat *st = entry->fts_statp;
	long rc;

	follow |= fts->fts_options & FTS_LOGICAL;
	rc = SHIM_RESULT(fstatat(AT_FDCWD, entry->fts_path, st, follow ? 0 : AT_SYMLINK_NOFOLLOW));
	if (rc < 0 && follow && SHIM_RESULT(lstat(entry->fts_path, st)) == 0) {
		entry->fts_info = FTS_SLNONE;
	} else if (rc < 0) {
		*st = (struct stat){ 0 };
		entry->fts_errno = (int)-rc;
		entry->fts_info = FTS_NS;
	} else if (S_ISDIR(st->st_mode)) {
		entry->fts_info = classify_dir(entry);
	} else {
		entry->fts_info = S_ISLNK(st->st_mode)	 ? FTS_SL
				  : S_ISREG(st->st_mode) ? FTS_F
							 : FTS_DEFAULT;
	}
}

/* A merge sort of the first `count` entries, which are all that the list has. */
static FTSENT *sort_list(const FTS *fts, FTSENT *list, size_t count)
{
	FTSENT *second = list, *head, **tail = &head;

	if (!fts->fts_compar || count < 2)
		return list;
	for (size_t i = 0; i < count / 2; i++) {
		tail = &second->fts_link;
		second = second->fts_link;
	}
	*tail = NULL;
	list = sort_list(fts, list, count / 2);
	second = sort_list(fts, second, count - count / 2);
	for (tail = &head; list && second; tail = &(*tail)->fts_link) {
		FTSENT **first = fts->fts_compar(&list, &second) <= 0 ? &list : &second;

		*tail = *first;
		*first = (*first)->fts_link;
	}
	*tail = list ? list : second;
	return head;
}

static bool needs_stat(const FTS *fts, const struct dirent *found)
{
	const int lazy = FTS_NOSTAT | FTS_PHYSICAL;

	return (fts->fts_options & lazy) != lazy || found->d_type == DT_DIR ||
	       found->d_type == DT_UNKNOWN;
}

/* Sets fts_child. Fails if the directory cannot be opened, or with FTS_STOP for want of memory. */
static int read_children(FTS *fts, FTSENT *dir, bool names_only)
{
	DIR *stream = opendir(dir->fts_path);
	FTSENT **tail = &fts->fts_child;
	size_t count = 0;

	free_list(fts->fts_child);
	fts->fts_child = NULL;
	if (!stream)
		return -1;
	for (const struct dirent *found; (found = readdir(stream));) {
		if (is_dots(found->d_name) && !(fts->fts_options & FTS_SEEDOT))
			continue;
		*tail = entry_create(dir, found->d_name);
		if (!*tail) {
			fts->fts_options |= FTS_STOP;
			break;
		}
		(*tail)->fts_info = FTS_NSOK;
		if (!names_only && needs_stat(fts, found))
			examine(fts, *tail, false);
		tail = &(*tail)->fts_link;
		count++;
	}
	closedir(stream);
	fts->fts_child = sort_list(fts, fts->fts_child, count);
	fts->fts_options = (fts->fts_options & ~FTS_NAMEONLY) | (names_only ? FTS_NAMEONLY : 0);
	return fts->fts_options & FTS_STOP ? -1 : 0;
}

static int close_stream(FTS *fts)
{
	for (FTSENT *entry = fts->fts_cur, *next; entry; entry = next) {
		next = entry->fts_link ? entry->fts_link : entry->fts_parent;
		free(entry);
	}
	free_list(fts->fts_child);
	free(fts);
	return 0;
}

/* The stream starts on an entry before the first root, under a parent of all roots. */
static int add_roots(FTS *fts, char *const *paths)
{
	FTSENT *top = entry_create(NULL, ""), **tail;
	size_t count = 0;

	fts->fts_cur = top ? entry_create(top, "") : NULL;
	if (!fts->fts_cur) {
		free(top);
		return -ENOMEM;
	}
	fts->fts_cur->fts_info = FTS_INIT;
	for (tail = &fts->fts_cur->fts_link; paths[count]; count++, tail = &(*tail)->fts_link) {
		if (*paths[count] == '\0')
			return -ENOENT;
		*tail = entry_create(top, paths[count]);
		if (!*tail)
			return -errno;
		examine(fts, *tail, fts->fts_options & FTS_COMFOLLOW);
	}
	fts->fts_cur->fts_link = sort_list(fts, fts->fts_cur->fts_link, count);
	return 0;
}

SHIM_EXPORT FTS *fts_open(char *const *paths, int options, entry_order *order)
{
	bool ours = false;
	FTS *fts;
	int rc;

	for (char *const *path = paths; *path && !ours; path++)
		ours = tree_may_meet_dataset(*path, options & FTS_LOGICAL);
	if (!ours || (options & ~FTS_OPTIONMASK))
		return REAL(fts_open)(paths, options, order);
	fts = calloc(1, sizeof(*fts));
	if (!fts)
		return NULL;
	fts->fts_options = options | FTS_NOCHDIR | OPTION_OURS;
	fts->fts_compar = (int (*)(const void *, const void *))order;
	rc = add_roots(fts, paths);
	if (rc < 0)
		close_stream(fts);
	return rc < 0 ? shim_return_pointer(rc) : fts;
}
SHIM_ALIAS(fts64_open, fts_open);

/* Once it is reached, a root is named by its last component. */
static FTSENT *arrive_at_root(FTS *fts, FTSENT *root)
{
	const char *slash = strrchr(root->fts_path, '/');

	if (slash && (slash != root->fts_path || slash[1])) {
		root->fts_namelen = strlen(slash + 1);
		stpcpy((char *)root + offsetof(FTSENT, fts_name), slash + 1);
	}
	fts->fts_dev = root->fts_dev;
	return root;
}

/* Frees the current entry, and goes to its next sibling or back to its parent. */
static FTSENT *leave(FTS *fts)
{
	FTSENT *next;

	do {
		FTSENT *done = fts->fts_cur;

		next = done->fts_link;
		fts->fts_cur = next ? next : done->fts_parent;
		free(done);
	} while (next && next->fts_level > FTS_ROOTLEVEL && next->fts_instr == FTS_SKIP);

	if (next && next->fts_level == FTS_ROOTLEVEL)
		return arrive_at_root(fts, next);
	if (next && next->fts_instr == FTS_FOLLOW) {
		next->fts_instr = FTS_NOINSTR;
		examine(fts, next, true);
	}
	if (next)
		return next;
	if (fts->fts_cur->fts_level == FTS_ROOTPARENTLEVEL) {
		free(fts->fts_cur);
		errno = 0;
		return fts->fts_cur = NULL;
	}
	fts->fts_cur->fts_info = fts->fts_cur->fts_errno ? FTS_ERR : FTS_DP;
	return fts->fts_cur;
}

static FTSENT *enter(FTS *fts, FTSENT *dir, int instruction)
{
	const bool has_children = fts->fts_child && !(fts->fts_options & FTS_NAMEONLY);

	if (instruction == FTS_SKIP ||
	    ((fts->fts_options & FTS_XDEV) && dir->fts_dev != fts->fts_dev)) {
		free_list(fts->fts_child);
		fts->fts_child = NULL;
	} else if (!has_children && read_children(fts, dir, false) < 0) {
		dir->fts_errno = errno;
		dir->fts_info = FTS_DNR;
		return fts->fts_options & FTS_STOP ? NULL : dir;
	}
	if (fts->fts_child)
		fts->fts_cur = fts->fts_child;
	else
		dir->fts_info = FTS_DP;
	fts->fts_child = NULL;
	return fts->fts_cur;
}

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
	if (instruction == FTS_AGAIN ||
	    (instruction == FTS_FOLLOW &&
	     (entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE))) {
		examine(fts, entry, instruction == FTS_FOLLOW);
		return entry;
	}
	return entry->fts_info == FTS_D ? enter(fts, entry, instruction) : leave(fts);
}
SHIM_ALIAS(fts64_read, fts_read);

SHIM_EXPORT FTSENT *fts_children(FTS *fts, int instruction)
{
	FTSENT *entry = fts->fts_cur;

	if (!is_ours(fts))
		return REAL(fts_children)(fts, instruction);
	if (instruction != 0 && instruction != FTS_NAMEONLY)
		return shim_return_pointer(-EINVAL);
	errno = 0;
	if (!entry || (fts->fts_options & FTS_STOP))
		return NULL;
	if (entry->fts_info == FTS_INIT)
		return entry->fts_link;
	if (entry->fts_info != FTS_D || read_children(fts, entry, instruction == FTS_NAMEONLY) < 0)
		return NULL;
	return fts->fts_child;
}
SHIM_ALIAS(fts64_children, fts_children);

SHIM_EXPORT int fts_close(FTS *fts)
{
	return is_ours(fts) ? close_stream(fts) : REAL(fts_close)(fts);
}
SHIM_ALIAS(fts64_close, fts_close);
