/* scandir and glob, over the streams of dirent.c. */
#include <dirent.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/dataset/catalog.h"
#include "shim/libc/libc.h"

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

static bool append(struct dirent ***list, int count, const struct dirent *entry)
{
	if (powerof2(count)) {
		struct dirent **grown = realloc(*list, MAX(2 * (size_t)count, 1) * sizeof(void *));

		if (!grown)
			return false;
		*list = grown;
	}
	(*list)[count] = malloc(entry->d_reclen);
	return (*list)[count] && memcpy((*list)[count], entry, entry->d_reclen);
}

static long collect(DIR *dir, struct dirent ***out, entry_filter *wanted)
{
	struct dirent **list = NULL, *entry;
	int count = 0, error;

	for (errno = 0; (entry = readdir(dir)); errno = 0) {
		if (wanted && !wanted(entry))
			continue;
		if (count == INT_MAX || !append(&list, count, entry)) {
			errno = ENOMEM;
			break;
		}
		count++;
	}
	error = errno;
	if (error == 0) {
		*out = list;
		return count;
	}
	while (count > 0)
		free(list[--count]);
	free(list);
	return -error;
}

static int compare(const void *a, const void *b, void *order)
{
	return ((entry_order *)order)((const struct dirent **)a, (const struct dirent **)b);
}

SHIM_EXPORT int scandirat(int dirfd, const char *path, struct dirent ***out, entry_filter *wanted,
			  entry_order *order)
{
	const int saved_errno = errno;
	int fd = openat(dirfd, path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	long count = dir ? collect(dir, out, wanted) : -errno;

	if (dir)
		closedir(dir);
	else if (fd >= 0)
		close(fd);
	if (count > 0 && order)
		qsort_r(*out, count, sizeof(void *), compare, (void *)order);
	errno = saved_errno;
	return shim_return(count);
}
SHIM_ALIAS(scandirat64, scandirat);

SHIM_EXPORT int scandir(const char *path, struct dirent ***out, entry_filter *wanted,
			entry_order *order)
{
	return scandirat(AT_FDCWD, path, out, wanted, order);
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

/* glob lets its caller supply the file system, so glibc's can do the work. */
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

/* Its callers may supply functions without gl_lstat, which the current one would call. */
SHIM_EXPORT int glob_old(const char *pattern, int flags, glob_on_error *on_error, glob_t *out)
{
	return glob_with(REAL(glob_old), pattern, flags, on_error, out);
}
SHIM_ALIAS(glob64_old, glob_old);
LIBC_OLD(glob, "GLIBC_2.2.5", glob_old);
LIBC_OLD(glob64, "GLIBC_2.2.5", glob64_old);
