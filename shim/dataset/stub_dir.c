#include "shim/dataset/stub_dir.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/runtime/run_dir.h"
#include "shim/base/config.h"
#include "shim/base/critical.h"
#include "shim/base/slab.h"
#include "shim/dataset/tagged_fd.h"

/* The stand-in for /a/b is RUN/.larder-for/a/b/.larder-here, which stays empty as /a/b/c joins. */
#define HEAD "/.larder-for"
#define TAIL "/.larder-here"
#define MODE (S_ISVTX | 0500)

int stub_dir_run_dir(char out[CS_PATH_MAX])
{
	int rc;

	critical_enter();
	rc = cs_run_writable_dir(out, config.cache.dir);
	critical_leave();
	return rc;
}

int stub_dir_make(char *out, const char *path)
{
	int rc = stub_dir_run_dir(out);
	size_t base = strlen(out), parent;

	if (rc < 0)
		return rc;
	if (base + strlen(path) + sizeof(HEAD TAIL) > PATH_MAX)
		return -ENAMETOOLONG;
	parent = stpcpy(stpcpy(out + base, HEAD), path) - out;
	stpcpy(out + parent, TAIL);
	rc = SYS(mkdirat, AT_FDCWD, out, MODE);
	if (rc == -ENOENT) {
		out[parent] = '\0';
		rc = sys_make_dirs(out, base, 0700);
		out[parent] = '/';
		if (rc == 0)
			rc = SYS(mkdirat, AT_FDCWD, out, MODE);
	}
	return rc == -EEXIST ? 0 : rc;
}

int stub_dir_open(const char *path, int flags)
{
	char *real = slab_get_text();
	int rc = real ? stub_dir_make(real, path) : -ENOMEM;

	if (rc == 0)
		rc = sys_open(real, flags | O_DIRECTORY | TAGGED_FD_FLAG);
	slab_put_text(real);
	return rc;
}

static const char *find_tail(const char *path)
{
	const char *tail = strrchr(path, '/');

	return tail && (strcmp(tail, TAIL) == 0 || strcmp(tail, TAIL " (deleted)") == 0) ? tail
											 : NULL;
}

bool stub_dir_is_named(const char *path)
{
	return find_tail(path) && strstr(path, HEAD "/");
}

bool stub_dir_may_be_named(const char *path)
{
	return strstr(path, &TAIL[1]);
}

bool stub_dir_decode(char *path)
{
	const char *head = strstr(path, HEAD "/"), *tail = find_tail(path);

	if (!head || !tail)
		return false;
	head += strlen(HEAD);
	memmove(path, head, tail - head);
	path[tail - head] = '\0';
	return true;
}

bool stub_dir_has_mode(mode_t mode)
{
	return (mode & ~S_ISGID) == (S_IFDIR | MODE);
}
