/*
 * Wraps mkstemp() and its relatives. glibc chooses the name and creates the file by internal calls
 * that no wrapper sees, so the template is routed as a write before glibc is given it.
 */
#include <stdlib.h>
#include <string.h>

#include "shim/fd/fd_cache.h"
#include "shim/libc/libc.h"
#include "shim/path/route.h"

/* The arguments of mkostemps() or mkdtemp(). */
struct temporary {
	char *template;
	bool is_dir;
	int suffix_length; /* of the text after the "XXXXXX" */
	int flags;
};

/*
 * Has glibc create the file or directory at the route's path, and puts the name that it chose in
 * the caller's template. Returns the file's descriptor, or for a directory the template.
 */
static long create_at_route(struct route *route, const struct temporary *temporary)
{
	/* This is either the caller's template or the route's own copy, so it may be written. */
	char *path = (char *)route->path;
	char *template = temporary->template;
	const size_t tail = strlen("XXXXXX") + temporary->suffix_length;
	long rc;

	if (temporary->is_dir)
		rc = SHIM_POINTER_RESULT(REAL(mkdtemp)(path));
	else
		rc = SHIM_RESULT(REAL(mkostemps)(path, temporary->suffix_length, temporary->flags));
	if (rc < 0)
		return rc;
	memmove(template + strlen(template) - tail, path + strlen(path) - tail, tail + 1);

	/* A dirty mark is normally set before the write, but this name was not known until now. */
	if (route->dirty_lock) {
		struct route created =
			route_to("mktemp", AT_FDCWD, template, ROUTE_CHANGE | ROUTE_CREATE);

		ROUTE_WRITE(created, 0);
	}
	if (temporary->is_dir)
		return (long)template;
	return route_keep_dirty_lock(route, rc);
}

static long create_temporary(const struct temporary *temporary)
{
	struct route route = route_to("mktemp", AT_FDCWD, temporary->template, ROUTE_NEW_NAME);

	fd_cache_close_all();
	return ROUTE_WRITE(route, create_at_route(&route, temporary));
}

static int create_file(char *template, int suffix_length, int flags)
{
	const struct temporary file = {
		.template = template,
		.suffix_length = suffix_length,
		.flags = flags,
	};

	if (suffix_length < 0)
		return shim_return(-EINVAL);
	return shim_return(create_temporary(&file));
}

SHIM_EXPORT int mkostemps(char *template, int suffix_length, int flags)
{
	return create_file(template, suffix_length, flags);
}
SHIM_ALIAS(mkostemps64, mkostemps);

SHIM_EXPORT int mkstemps(char *template, int suffix_length)
{
	return mkostemps(template, suffix_length, 0);
}
SHIM_ALIAS(mkstemps64, mkstemps);

SHIM_EXPORT int mkostemp(char *template, int flags)
{
	return create_file(template, 0, flags);
}
SHIM_ALIAS(mkostemp64, mkostemp);

SHIM_EXPORT int mkstemp(char *template)
{
	return create_file(template, 0, 0);
}
SHIM_ALIAS(mkstemp64, mkstemp);

SHIM_EXPORT char *mkdtemp(char *template)
{
	const struct temporary dir = { .template = template, .is_dir = true };

	return shim_return_pointer(create_temporary(&dir));
}
