/*
 * The ftw() and nftw() tree walkers, for walks that may meet a dataset; see tree.h. They are built
 * on the shim's own scandir() and stat().
 *
 * A directory is read whole, and closed, before it is visited. So the program's limit on open
 * directories is not needed. The functions here return as nftw() does: 0 to go on, -1 with errno
 * set, or the result with which the program's callback stopped the walk.
 */
#include <dirent.h>
#include <ftw.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/libc/tree.h"

#define KNOWN_FLAGS (FTW_PHYS | FTW_MOUNT | FTW_CHDIR | FTW_DEPTH | FTW_ACTIONRETVAL)

struct inode {
	dev_t dev;
	ino_t ino;
};

struct walker {
	/* The program's callback is one of these two. */
	__nftw_func_t nftw_callback;
	__ftw_func_t ftw_callback;
	int flags;
	dev_t root_device;
	void *seen_dirs; /* a tsearch() tree of struct inode, kept only when links are followed */
};

/* A file or directory that the walk has reached. */
struct item {
	const char *path;
	struct FTW position;
	struct stat st;
};

static int visit_child(struct walker *walker, const struct item *parent, const char *name);

/* Calls the program's callback. `kind` is FTW_F, FTW_D or the like. */
static int report(const struct walker *walker, struct item *item, int kind)
{
	if (walker->nftw_callback)
		return walker->nftw_callback(item->path, &item->st, kind, &item->position);
	/* ftw() has no kind for a dangling link. */
	return walker->ftw_callback(item->path, &item->st, kind == FTW_SLN ? FTW_NS : kind);
}

/*
 * With FTW_ACTIONRETVAL, the callback may ask to skip a subtree or the remaining siblings. Where
 * that `skip` ends, this turns the request into 0, so that the walk goes on.
 */
static int end_skip(const struct walker *walker, int result, int skip)
{
	if ((walker->flags & FTW_ACTIONRETVAL) && result == skip)
		return 0;
	return result;
}

/* Returns the path that leads to an item from the current working directory. */
static const char *access_path(const struct walker *walker, const struct item *item)
{
	const char *name = item->path + item->position.base;

	if (!(walker->flags & FTW_CHDIR))
		return item->path;
	return *name ? name : ".";
}

static int compare_inodes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct inode));
}

/*
 * Remembers a directory. Returns 1 if it is new, 0 if it has been seen, or -1 if memory runs out.
 */
static int remember_dir(struct walker *walker, const struct stat *st)
{
	struct inode *inode = malloc(sizeof(*inode));
	struct inode **found;

	if (!inode)
		return -1;
	*inode = (struct inode){ .dev = st->st_dev, .ino = st->st_ino };
	found = tsearch(inode, &walker->seen_dirs, compare_inodes);
	if (found && *found == inode)
		return 1;
	free(inode);
	return found ? 0 : -1;
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Visits the names in a directory, and then with FTW_DEPTH the directory itself. */
static int visit_names(struct walker *walker, struct item *dir, struct dirent **names, int count)
{
	int previous_cwd = -1;
	int result = 0;

	if (walker->flags & FTW_CHDIR) {
		previous_cwd = open(".", O_PATH | O_CLOEXEC);
		if (previous_cwd < 0)
			return -1;
		result = chdir(access_path(walker, dir));
	}
	for (int i = 0; result == 0 && i < count; i++)
		result = visit_child(walker, dir, names[i]->d_name);
	result = end_skip(walker, result, FTW_SKIP_SIBLINGS);
	if (result == 0 && (walker->flags & FTW_DEPTH))
		result = report(walker, dir, FTW_DP);
	if (previous_cwd >= 0) {
		if (fchdir(previous_cwd) != 0 && result == 0)
			result = -1;
		close(previous_cwd);
	}
	return result;
}

static int visit_dir(struct walker *walker, struct item *dir)
{
	struct dirent **names;
	int result = 0;
	int count;

	/* Links can lead to a directory many times, or in a circle, but it is visited only once. */
	if (!(walker->flags & FTW_PHYS)) {
		const int is_new = remember_dir(walker, &dir->st);

		if (is_new <= 0)
			return is_new;
	}
	count = scandir(access_path(walker, dir), &names, is_child, NULL);
	if (count < 0 && errno == EACCES)
		return report(walker, dir, FTW_DNR);
	if (count < 0)
		return -1;

	if (!(walker->flags & FTW_DEPTH))
		result = report(walker, dir, FTW_D);
	if (result == 0)
		result = visit_names(walker, dir, names, count);
	for (int i = 0; i < count; i++)
		free(names[i]);
	free(names);
	return result;
}

static int kind_of(mode_t mode)
{
	if (S_ISDIR(mode))
		return FTW_D;
	return S_ISLNK(mode) ? FTW_SL : FTW_F;
}

/* Sets an item's attributes, and returns its kind. Returns -1 for an error that ends the walk. */
static int stat_item(const struct walker *walker, struct item *item)
{
	const char *path = access_path(walker, item);
	const bool follows_links = !(walker->flags & FTW_PHYS);
	const bool is_root = item->position.level == 0;

	if (fstatat(AT_FDCWD, path, &item->st, follows_links ? 0 : AT_SYMLINK_NOFOLLOW) == 0)
		return kind_of(item->st.st_mode);
	if (errno != ENOENT && errno != EACCES)
		return -1;
	if (is_root && errno == EACCES)
		return -1;
	if (follows_links && lstat(path, &item->st) == 0 && S_ISLNK(item->st.st_mode))
		return FTW_SLN;
	return is_root ? -1 : FTW_NS;
}

static int visit_item(struct walker *walker, struct item *item)
{
	const int kind = stat_item(walker, item);
	int result;

	if (kind < 0)
		return -1;
	if (item->position.level == 0)
		walker->root_device = item->st.st_dev;
	if ((walker->flags & FTW_MOUNT) && kind != FTW_NS && item->st.st_dev != walker->root_device)
		return 0;
	if (kind == FTW_D)
		result = visit_dir(walker, item);
	else
		result = report(walker, item, kind);
	return end_skip(walker, result, FTW_SKIP_SUBTREE);
}

static int visit_child(struct walker *walker, const struct item *parent, const char *name)
{
	const char *dir = strcmp(parent->path, "/") == 0 ? "" : parent->path;
	struct item item = {
		.position.base = (int)strlen(dir) + 1,
		.position.level = parent->position.level + 1,
	};
	char *path;
	int result;

	if (asprintf(&path, "%s/%s", dir, name) < 0)
		return -1;
	item.path = path;
	result = visit_item(walker, &item);
	free(path);
	return result;
}

/* Changes to the directory that the first `length` bytes of `path` name, if there are any. */
static int chdir_to_start_of(char *path, size_t length)
{
	const char saved = path[length];
	int result;

	if (length == 0)
		return 0;
	path[length] = '\0';
	result = chdir(path);
	path[length] = saved;
	return result;
}

/* With FTW_CHDIR, even the root is visited from its parent directory. */
static int visit_root(struct walker *walker, char *path)
{
	const char *slash = strrchr(path, '/');
	struct item root = { .path = path, .position.base = slash ? (int)(slash - path) + 1 : 0 };
	int previous_cwd, result, saved_errno;

	if (!(walker->flags & FTW_CHDIR))
		return visit_item(walker, &root);
	previous_cwd = open(".", O_PATH | O_CLOEXEC);
	if (previous_cwd < 0)
		return -1;
	result = chdir_to_start_of(path, root.position.base);
	if (result == 0)
		result = visit_item(walker, &root);
	saved_errno = errno;
	if (fchdir(previous_cwd) == 0)
		errno = saved_errno;
	close(previous_cwd);
	return result;
}

static int walk(struct walker *walker, const char *root)
{
	size_t length = strlen(root);
	char *path;
	int result;

	if (length == 0)
		return shim_return(-ENOENT);
	if (walker->flags & ~KNOWN_FLAGS)
		return shim_return(-EINVAL);
	while (length > 1 && root[length - 1] == '/')
		length--;
	path = strndup(root, length);
	if (!path)
		return -1;
	result = visit_root(walker, path);
	tdestroy(walker->seen_dirs, free);
	free(path);
	return end_skip(walker, result, FTW_SKIP_SIBLINGS);
}

SHIM_EXPORT int nftw(const char *root, __nftw_func_t callback, int descriptors, int flags)
{
	struct walker walker = { .nftw_callback = callback, .flags = flags };

	if (!tree_may_meet_dataset(root, !(flags & FTW_PHYS)))
		return REAL(nftw)(root, callback, descriptors, flags);
	return walk(&walker, root);
}
SHIM_ALIAS(nftw64, nftw);

SHIM_EXPORT int ftw(const char *root, __ftw_func_t callback, int descriptors)
{
	struct walker walker = { .ftw_callback = callback };

	if (!tree_may_meet_dataset(root, true))
		return REAL(ftw)(root, callback, descriptors);
	return walk(&walker, root);
}
SHIM_ALIAS(ftw64, ftw);
