/* ftw and nftw. A directory is read whole before it is visited, so no descriptors pile up. */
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
	__nftw_func_t visit;
	__ftw_func_t visit_plain; /* for ftw, instead */
	int flags;
	dev_t device;
	void *seen; /* a tree of the directories visited, when links are followed */
};

struct item {
	const char *path;
	struct FTW at;
	struct stat st;
};

static int visit_child(struct walker *walker, const struct item *parent, const char *name);

static int report(const struct walker *walker, struct item *item, int kind)
{
	if (walker->visit)
		return walker->visit(item->path, &item->st, kind, &item->at);
	return walker->visit_plain(item->path, &item->st, kind == FTW_SLN ? FTW_NS : kind);
}

/* The result, unless it only asks to skip that. */
static int after_skip(const struct walker *walker, int result, int skip)
{
	return (walker->flags & FTW_ACTIONRETVAL) && result == skip ? 0 : result;
}

/* The name by which an item is reached from the working directory. */
static const char *reach(const struct walker *walker, const struct item *item)
{
	if (!(walker->flags & FTW_CHDIR))
		return item->path;
	return item->path[item->at.base] ? item->path + item->at.base : ".";
}

static int compare_inodes(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct inode));
}

/* 1 the first time, 0 after that, or -1. */
static int first_sight(struct walker *walker, const struct stat *st)
{
	struct inode *inode = malloc(sizeof(*inode)), **found;

	if (!inode)
		return -1;
	*inode = (struct inode){ st->st_dev, st->st_ino };
	found = tsearch(inode, &walker->seen, compare_inodes);
	if (found && *found == inode)
		return 1;
	free(inode);
	return found ? 0 : -1;
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int visit_names(struct walker *walker, struct item *dir, struct dirent **names, int count)
{
	int result = 0, back = -1;

	if (walker->flags & FTW_CHDIR) {
		back = open(".", O_PATH | O_CLOEXEC);
		result = back < 0 ? -1 : chdir(reach(walker, dir));
	}
	for (int i = 0; result == 0 && i < count; i++)
		result = visit_child(walker, dir, names[i]->d_name);
	result = after_skip(walker, result, FTW_SKIP_SIBLINGS);
	if (result == 0 && (walker->flags & FTW_DEPTH))
		result = report(walker, dir, FTW_DP);
	if (back >= 0) {
		if (fchdir(back) != 0 && result == 0)
			result = -1;
		close(back);
	}
	return result;
}

static int visit_dir(struct walker *walker, struct item *dir)
{
	int result = walker->flags & FTW_PHYS ? 1 : first_sight(walker, &dir->st), count;
	struct dirent **names;

	if (result <= 0)
		return result;
	count = scandir(reach(walker, dir), &names, is_child, NULL);
	if (count < 0)
		return errno == EACCES ? report(walker, dir, FTW_DNR) : -1;
	result = walker->flags & FTW_DEPTH ? 0 : report(walker, dir, FTW_D);
	if (result == 0)
		result = visit_names(walker, dir, names, count);
	while (count > 0)
		free(names[--count]);
	free(names);
	return result;
}

/* Returns an FTW_ kind, or -1. */
static int examine(const struct walker *walker, struct item *item)
{
	const char *name = reach(walker, item);
	const bool physical = walker->flags & FTW_PHYS, root = item->at.level == 0;

	if (fstatat(AT_FDCWD, name, &item->st, physical ? AT_SYMLINK_NOFOLLOW : 0) == 0)
		return S_ISDIR(item->st.st_mode)   ? FTW_D
		       : S_ISLNK(item->st.st_mode) ? FTW_SL
						   : FTW_F;
	if (errno != ENOENT && (root || errno != EACCES))
		return -1;
	if (!physical && lstat(name, &item->st) == 0 && S_ISLNK(item->st.st_mode))
		return FTW_SLN;
	return root ? -1 : FTW_NS;
}

static int visit_item(struct walker *walker, struct item *item)
{
	int kind = examine(walker, item);

	if (kind < 0)
		return -1;
	if (item->at.level == 0)
		walker->device = item->st.st_dev;
	if ((walker->flags & FTW_MOUNT) && kind != FTW_NS && item->st.st_dev != walker->device)
		return 0;
	return after_skip(walker,
			  kind == FTW_D ? visit_dir(walker, item) : report(walker, item, kind),
			  FTW_SKIP_SUBTREE);
}

static int visit_child(struct walker *walker, const struct item *parent, const char *name)
{
	const char *dir = strcmp(parent->path, "/") == 0 ? "" : parent->path;
	struct item item = { .at = { (int)strlen(dir) + 1, parent->at.level + 1 } };
	char *path;
	int result;

	if (asprintf(&path, "%s/%s", dir, name) < 0)
		return -1;
	item.path = path;
	result = visit_item(walker, &item);
	free(path);
	return result;
}

/* With FTW_CHDIR, even the root is visited from its parent. */
static int visit_root(struct walker *walker, char *path)
{
	const char *slash = strrchr(path, '/');
	struct item root = { .path = path, .at.base = slash ? (int)(slash - path) + 1 : 0 };
	const char kept = path[root.at.base];
	int back, result, saved_errno;

	if (!(walker->flags & FTW_CHDIR))
		return visit_item(walker, &root);
	back = open(".", O_PATH | O_CLOEXEC);
	if (back < 0)
		return -1;
	path[root.at.base] = '\0';
	result = *path ? chdir(path) : 0;
	path[root.at.base] = kept;
	if (result == 0)
		result = visit_item(walker, &root);
	saved_errno = errno;
	if (fchdir(back) == 0)
		errno = saved_errno;
	close(back);
	return result;
}

static int walk(struct walker *walker, const char *root)
{
	size_t length = strlen(root);
	char *path;
	int result;

	if (length == 0 || (walker->flags & ~KNOWN_FLAGS))
		return shim_return(length ? -EINVAL : -ENOENT);
	while (length > 1 && root[length - 1] == '/')
		length--;
	path = strndup(root, length);
	result = path ? visit_root(walker, path) : -1;
	tdestroy(walker->seen, free);
	free(path);
	return after_skip(walker, result, FTW_SKIP_SIBLINGS);
}

SHIM_EXPORT int nftw(const char *root, __nftw_func_t visit, int descriptors, int flags)
{
	if (!tree_may_meet_dataset(root, !(flags & FTW_PHYS)))
		return REAL(nftw)(root, visit, descriptors, flags);
	return walk(&(struct walker){ .visit = visit, .flags = flags }, root);
}
SHIM_ALIAS(nftw64, nftw);

SHIM_EXPORT int ftw(const char *root, __ftw_func_t visit, int descriptors)
{
	if (!tree_may_meet_dataset(root, true))
		return REAL(ftw)(root, visit, descriptors);
	return walk(&(struct walker){ .visit_plain = visit }, root);
}
SHIM_ALIAS(ftw64, ftw);
