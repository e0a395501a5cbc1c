/*
 * Works on paths a component at a time. While a path is being resolved, it is absolute and has no
 * final slash, so the root is the empty string until the end.
 */
#include "tools/util/path.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */

static bool is_dot(const char *name, size_t length)
{
	return length == 1 && name[0] == '.';
}

static bool is_dot_dot(const char *name, size_t length)
{
	return length == 2 && name[0] == '.' && name[1] == '.';
}

static void remove_last_component(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

static int resolve(char path[PATH_MAX], const char *rest, int *links_left);

/* If the last component of `path` is a symbolic link, replaces it with what it leads to. */
static int follow_link(char path[PATH_MAX], int *links_left)
{
	char target[PATH_MAX];
	const ssize_t length = readlink(path, target, sizeof(target) - 1);

	if (length < 0)
		return 0;
	if (*links_left == 0)
		return -ELOOP;
	(*links_left)--;
	target[length] = '\0';
	remove_last_component(path);
	return resolve(path, target, links_left);
}

static int resolve_component(char path[PATH_MAX], const char *name, size_t length, int *links_left)
{
	const size_t used = strlen(path);

	if (is_dot(name, length))
		return 0;
	if (is_dot_dot(name, length)) {
		remove_last_component(path);
		return 0;
	}
	if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
		return -ENAMETOOLONG;
	sprintf(path + used, "/%.*s", (int)length, name);
	return links_left ? follow_link(path, links_left) : 0;
}

/* Moves `path` along the components of `rest`. If `links_left` is NULL, no link is followed. */
static int resolve(char path[PATH_MAX], const char *rest, int *links_left)
{
	if (*rest == '/' || strcmp(path, "/") == 0)
		*path = '\0';
	for (rest += strspn(rest, "/"); *rest; rest += strspn(rest, "/")) {
		const size_t length = strcspn(rest, "/");
		const int rc = resolve_component(path, rest, length, links_left);

		if (rc < 0)
			return rc;
		rest += length;
	}
	return 0;
}

/* As resolve(), but the root comes out as "/". */
static int resolve_whole(char path[PATH_MAX], const char *rest, int *links_left)
{
	const int rc = resolve(path, rest, links_left);

	if (*path == '\0')
		stpcpy(path, "/");
	return rc;
}

int path_canonical(char out[PATH_MAX], const char *path)
{
	int links_left = LINKS_MAX;

	*out = '\0';
	if (*path == '\0')
		return -ENOENT;
	if (*path != '/' && !getcwd(out, PATH_MAX))
		return -errno;
	return resolve_whole(out, path, &links_left);
}

int path_follow_text(char out[PATH_MAX], const char *dir, const char *target)
{
	if (snprintf(out, PATH_MAX, "%s", dir) >= PATH_MAX)
		return -ENAMETOOLONG;
	return resolve_whole(out, target, NULL);
}

const char *path_problem(const char *path)
{
	for (const char *name = path, *end = path; *end; name = end + 1) {
		size_t length;

		end = strchrnul(name, '/');
		length = end - name;
		if (end - path >= PATH_MAX)
			return "its path has more than 4,095 bytes";
		if (length > NAME_MAX)
			return "a name in its path has more than 255 bytes";
		if (length == 0)
			return "its path has an empty name in it";
		if (is_dot(name, length) || is_dot_dot(name, length))
			return "its path has a '.' or '..' in it";
	}
	return NULL;
}

void path_tidy(char *path)
{
	char *out = path;

	for (const char *name = path + strspn(path, "/"); *name; name += strspn(name, "/")) {
		const size_t length = strcspn(name, "/");

		if (!is_dot(name, length)) {
			if (out > path)
				*out++ = '/';
			memmove(out, name, length);
			out += length;
		}
		name += length;
	}
	*out = '\0';
}
