/* Makes stub directories among the user's run-time files, and recognises them by their paths. */
#include "shim/dataset/stub_dir.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/host/runtime/run_dir.h"
#include "shim/base/config.h"
#include "shim/base/critical.h"
#include "shim/base/slab.h"
#include "shim/dataset/tagged_fd.h"

/*
 * The stub for /a/b is RUN/.larder-for/a/b/.larder-here. The last name is there so that the stub
 * stays empty when one is made for /a/b/c.
 */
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

/* Makes the directories above a stub, but for the first `base` bytes of its path, which exist. */
static int make_parents(char *stub, size_t base)
{
	char *tail = strrchr(stub, '/');
	int rc;

	*tail = '\0';
	rc = sys_make_dirs(stub, base, 0700);
	*tail = '/';
	return rc;
}

int stub_dir_make(char *out, const char *path)
{
	int rc = stub_dir_run_dir(out);
	size_t base;
	char *end;

	if (rc < 0)
		return rc;
	base = strlen(out);
	if (base + strlen(path) + sizeof(HEAD TAIL) > PATH_MAX)
		return -ENAMETOOLONG;
	end = stpcpy(out + base, HEAD);
	end = stpcpy(end, path);
	stpcpy(end, TAIL);
	rc = SYS(mkdirat, AT_FDCWD, out, MODE);
	if (rc == -ENOENT) {
		rc = make_parents(out, base);
		if (rc == 0)
			rc = SYS(mkdirat, AT_FDCWD, out, MODE);
	}
	return rc == -EEXIST ? 0 : rc;
}

int stub_dir_open(const char *path, int flags)
{
	char *real = slab_get_text();
	int rc;

	if (!real)
		return -ENOMEM;
	rc = stub_dir_make(real, path);
	if (rc == 0)
		rc = sys_open(real, flags | O_DIRECTORY | TAGGED_FD_FLAG);
	slab_put_text(real);
	return rc;
}

/*
 * Returns the last name of a path if it is a stub's, even that of a deleted stub.
 * Otherwise NULL.
 */
static const char *find_tail(const char *path)
{
	const char *tail = strrchr(path, '/');

	if (!tail)
		return NULL;
	if (strcmp(tail, TAIL) != 0 && strcmp(tail, TAIL " (deleted)") != 0)
		return NULL;
	return tail;
}

bool stub_dir_is_path(const char *path)
{
	return find_tail(path) && strstr(path, HEAD "/");
}

bool stub_dir_may_be_named(const char *path)
{
	/* A relative path may lack the slash. */
	return strstr(path, &TAIL[1]) != NULL;
}

bool stub_dir_decode(char *path)
{
	const char *head = strstr(path, HEAD "/");
	const char *tail = find_tail(path);

	if (!head || !tail)
		return false;
	head += strlen(HEAD);
	memmove(path, head, tail - head);
	path[tail - head] = '\0';
	return true;
}

bool stub_dir_has_mode(mode_t mode)
{
	/* A directory inherits the setgid bit from its parent. */
	return (mode & ~S_ISGID) == (S_IFDIR | MODE);
}
