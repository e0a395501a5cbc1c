/*
 * scandir() and glob(). glibc's own open directories by internal calls, which no wrapper sees, so
 * these go through the streams of dirent.c.
 */
#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/dataset/catalog.h"
#include "shim/libc/libc.h"

typedef int entry_filter(const struct dirent *);
typedef int entry_comparison(const struct dirent **, const struct dirent **);

/* The result of scandir(): an allocated array of allocated entries. */
struct entry_list {
	struct dirent **entries;
	int count;
};

/* Appends a copy of an entry. Returns false if there is no memory for it. */
static bool list_append(struct entry_list *list, const struct dirent *entry)
{
	struct dirent *copy;

	if (list->count == INT_MAX)
		return false;
	/* The array doubles as it grows, so it is full when the count is 0 or a power of two. */
	if (powerof2(list->count)) {
		const size_t capacity = MAX(2 * (size_t)list->count, 1);
		struct dirent **grown = realloc(list->entries, capacity * sizeof(void *));

		if (!grown)
			return false;
		list->entries = grown;
	}
	copy = malloc(entry->d_reclen);
	if (!copy)
		return false;
	memcpy(copy, entry, entry->d_reclen);
	list->entries[list->count++] = copy;
	return true;
}

static void list_free(struct entry_list *list)
{
	for (int i = 0; i < list->count; i++)
		free(list->entries[i]);
	free(list->entries);
}

/* This function and the next return 0 or a negative errno, and may change errno in either case. */
static int read_entries(struct entry_list *list, DIR *dir, entry_filter *filter)
{
	for (;;) {
		const struct dirent *entry;

		/* Only errno tells an error from the end, and the filter may have set it. */
		errno = 0;
		entry = readdir(dir);
		if (!entry)
			return -errno;
		if (filter && !filter(entry))
			continue;
		if (!list_append(list, entry))
			return -ENOMEM;
	}
}

static int read_dir(struct entry_list *list, int dirfd, const char *path, entry_filter *filter)
{
	const int fd = openat(dirfd, path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
	DIR *dir;
	int rc;

	if (fd < 0)
		return -errno;
	dir = fdopendir(fd);
	if (!dir) {
		rc = -errno;
		close(fd);
		return rc;
	}
	rc = read_entries(list, dir, filter);
	closedir(dir);
	return rc;
}

/* Lets qsort_r() call the program's comparison, which has other types. */
static int call_comparison(const void *a, const void *b, void *compare)
{
	return ((entry_comparison *)compare)((const struct dirent **)a, (const struct dirent **)b);
}

SHIM_EXPORT int scandirat(int dirfd, const char *path, struct dirent ***out, entry_filter *filter,
			  entry_comparison *compare)
{
	const int saved_errno = errno;
	struct entry_list list = { 0 };
	const int rc = read_dir(&list, dirfd, path, filter);

	if (rc < 0) {
		list_free(&list);
		return shim_return(rc);
	}
	if (list.count > 0 && compare)
		qsort_r(list.entries, list.count, sizeof(void *), call_comparison, (void *)compare);
	*out = list.entries;
	errno = saved_errno;
	return list.count;
}
SHIM_ALIAS(scandirat64, scandirat);

SHIM_EXPORT int scandir(const char *path, struct dirent ***out, entry_filter *filter,
			entry_comparison *compare)
{
	return scandirat(AT_FDCWD, path, out, filter, compare);
}
SHIM_ALIAS(scandir64, scandir);

typedef int glob_on_error(const char *, int);
extern __typeof__(glob) glob_old;

static void *glob_opendir(const char *path)
{
	return opendir(path);
}

static struct dirent *glob_readdir(void *dir)
{
	return readdir(dir);
}

static void glob_closedir(void *dir)
{
	closedir(dir);
}

/*
 * With GLOB_ALTDIRFUNC, glibc's glob() reads directories through functions that its caller
 * supplies. So it can do the work, once it is given ours. A program that supplies its own keeps
 * those.
 */
static int glob_with(__typeof__(glob) *real, const char *pattern, int flags,
		     glob_on_error *on_error, glob_t *out)
{
	int rc;

	if (!out || (flags & GLOB_ALTDIRFUNC) || !catalog_poll_for_cache())
		return real(pattern, flags, on_error, out);
	out->gl_opendir = glob_opendir;
	out->gl_readdir = glob_readdir;
	out->gl_closedir = glob_closedir;
	out->gl_stat = stat;
	out->gl_lstat = lstat;
	rc = real(pattern, flags | GLOB_ALTDIRFUNC, on_error, out);
	out->gl_flags &= ~GLOB_ALTDIRFUNC;
	return rc;
}

SHIM_EXPORT int glob_current(const char *pattern, int flags, glob_on_error *on_error, glob_t *out)
{
	return glob_with(REAL(glob), pattern, flags, on_error, out);
}
SHIM_ALIAS(glob64_current, glob_current);
LIBC_CURRENT(glob, "GLIBC_2.27", glob_current);
LIBC_CURRENT(glob64, "GLIBC_2.27", glob64_current);

/*
 * This is the version from before glibc 2.27. Its callers may supply functions without a gl_lstat,
 * which the current version would call.
 */
SHIM_EXPORT int glob_old(const char *pattern, int flags, glob_on_error *on_error, glob_t *out)
{
	return glob_with(REAL(glob_old), pattern, flags, on_error, out);
}
SHIM_ALIAS(glob64_old, glob_old);
LIBC_OLD(glob, "GLIBC_2.2.5", glob_old);
LIBC_OLD(glob64, "GLIBC_2.2.5", glob64_old);
