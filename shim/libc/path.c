/* Links, canonical names and the working directory. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/libc/libc.h"
#include "shim/ops/attr.h"
#include "shim/ops/cwd.h"
#include "shim/path/route.h"

SHIM_EXPORT ssize_t readlinkat(int dirfd, const char *path, char *buffer, size_t size)
{
	return shim_return(attr_readlink(dirfd, path, buffer, size));
}

SHIM_EXPORT ssize_t readlink(const char *path, char *buffer, size_t size)
{
	return shim_return(attr_readlink(AT_FDCWD, path, buffer, size));
}

SHIM_EXPORT ssize_t __readlinkat_chk(int dirfd, const char *path, char *buffer, size_t size,
				     size_t available)
{
	libc_check_size(size, available);
	return shim_return(attr_readlink(dirfd, path, buffer, size));
}

SHIM_EXPORT ssize_t __readlink_chk(const char *path, char *buffer, size_t size, size_t available)
{
	return __readlinkat_chk(AT_FDCWD, path, buffer, size, available);
}

static long realpath_served(const struct lookup *lookup, char *out)
{
	const size_t length = lookup->length ? lookup->length : strlen("/");

	if (length >= PATH_MAX)
		return -ENAMETOOLONG;
	if (!out)
		out = malloc(length + 1);
	if (!out)
		return -ENOMEM;
	*(char *)mempcpy(out, lookup->path, length) = '\0';
	return (long)out;
}

SHIM_EXPORT char *realpath(const char *path, char *out)
{
	struct route route =
		route_to("realpath", AT_FDCWD, path, WALK_DESCRIBE | WALK_FOLLOW | WALK_LONG);

	return shim_return_pointer(ROUTE(route, realpath_served(route.served, out),
					 SHIM_POINTER_RESULT(REAL(realpath)(route.path, out))));
}

SHIM_EXPORT char *__realpath_chk(const char *path, char *out, size_t available)
{
	libc_check_size(PATH_MAX, available);
	return realpath(path, out);
}

SHIM_EXPORT char *canonicalize_file_name(const char *path)
{
	return realpath(path, NULL);
}

SHIM_EXPORT int chdir(const char *path)
{
	return shim_return(cwd_change(path));
}

SHIM_EXPORT int fchdir(int fd)
{
	return shim_return(cwd_change_to(fd));
}

static long getcwd_served(char *buffer, size_t size)
{
	long rc = buffer ? SHIM_PASS : cwd_get(NULL, size ? size : PATH_MAX);
	char *allocated = NULL;

	if (!buffer && rc < 0)
		return rc;
	if (!buffer) {
		size = size ? size : PATH_MAX;
		buffer = allocated = malloc(size);
	}
	if (!buffer)
		return -ENOMEM;
	rc = size ? cwd_get(buffer, size) : SHIM_PASS;
	if (rc >= 0)
		return (long)buffer;
	free(allocated);
	return rc;
}

SHIM_EXPORT char *getcwd(char *buffer, size_t size)
{
	long rc = getcwd_served(buffer, size);

	return rc == SHIM_PASS ? REAL(getcwd)(buffer, size) : shim_return_pointer(rc);
}

SHIM_EXPORT char *__getcwd_chk(char *buffer, size_t size, size_t available)
{
	libc_check_size(size, available);
	return getcwd(buffer, size);
}

SHIM_EXPORT char *getwd(char *buffer)
{
	return getcwd(buffer, PATH_MAX);
}

SHIM_EXPORT char *__getwd_chk(char *buffer, size_t available)
{
	return getcwd(buffer, available);
}

SHIM_EXPORT char *get_current_dir_name(void)
{
	const char *logical = getenv("PWD");
	struct stat named, actual;

	if (logical && attr_stat(AT_FDCWD, logical, &named, 0) == 0 &&
	    attr_stat(AT_FDCWD, ".", &actual, 0) == 0 && named.st_dev == actual.st_dev &&
	    named.st_ino == actual.st_ino)
		return strdup(logical);
	return getcwd(NULL, 0);
}
