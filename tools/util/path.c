#include "tools/util/path.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40

/* In these, `path` is absolute, except that the root is "". */

static void pop(char *path)
{
	char *slash = strrchr(path, '/');

	if (slash)
		*slash = '\0';
}

/* Applies the components of `rest`, following links while `*links_left` allows, if it is given. */
static int apply(char path[PATH_MAX], const char *rest, int *links_left)
{
	if (*rest == '/' || strcmp(path, "/") == 0)
		*path = '\0';
	for (size_t length; *rest; rest += length + (rest[length] == '/')) {
		size_t used = strlen(path);
		char target[PATH_MAX];
		ssize_t n;
		int rc;

		length = strcspn(rest, "/");
		if (length <= 2 && strncmp(rest, "..", length) == 0) {
			if (length == 2)
				pop(path);
			continue;
		}
		if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
			return -ENAMETOOLONG;
		sprintf(path + used, "/%.*s", (int)length, rest);
		if (!links_left || (n = readlink(path, target, sizeof(target) - 1)) < 0)
			continue;
		if ((*links_left)-- == 0)
			return -ELOOP;
		target[n] = '\0';
		pop(path);
		rc = apply(path, target, links_left);
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int finish(char path[PATH_MAX], int rc)
{
	if (*path == '\0')
		snprintf(path, PATH_MAX, "/");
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
	return finish(out, apply(out, path, &links_left));
}

int path_follow_text(char out[PATH_MAX], const char *dir, const char *target)
{
	if (snprintf(out, PATH_MAX, "%s", dir) >= PATH_MAX)
		return -ENAMETOOLONG;
	return finish(out, apply(out, target, NULL));
}

const char *path_fault(const char *path)
{
	for (const char *name = path, *end = path; *end; name = end + 1) {
		end = strchrnul(name, '/');
		if (end - path >= PATH_MAX)
			return "its path has more than 4,095 bytes";
		if (end - name > NAME_MAX)
			return "a name in its path has more than 255 bytes";
		if (end == name)
			return "its path has an empty name in it";
		if (end - name <= 2 && strncmp(name, "..", end - name) == 0)
			return "its path has a '.' or '..' in it";
	}
	return NULL;
}

void path_tidy(char *path)
{
	char *out = path;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		const size_t length = strcspn(name, "/");

		if (length > 1 || *name != '.') {
			if (out > path)
				*out++ = '/';
			memmove(out, name, length);
			out += length;
		}
		name += length;
	}
	*out = '\0';
}
