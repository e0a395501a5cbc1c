#include "shim/cwd.h"

#include <string.h>
#include <unistd.h>

#include "shim/real.h"
#include "shim/route.h"
#include "shim/screen.h"
#include "shim/standin.h"
#include "shim/table.h"

int cwd_real_dir(char *out, const struct place *place)
{
	struct stat st;

	if (!S_ISDIR(place->entry.mode))
		return -ENOTDIR;
	/* In place, a stand-in serves only if the source is away. */
	if ((!place->mount || place->mount->in_place) &&
	    sys_stat(AT_FDCWD, place->path, &st, 0) == 0) {
		stpcpy(out, place->path);
		return 0;
	}
	return place->entry.flags & CS_ENTRY_REFUSED ? -EACCES : standin_make(out, place->path);
}

static long change_to_served(const struct place *place)
{
	char *real = pool_get_text();
	long rc = real ? cwd_real_dir(real, place) : -ENOMEM;

	if (rc == 0)
		rc = FORWARD(chdir, real);
	pool_put_text(real);
	return rc;
}

static long changed(long rc)
{
	screen_forget();
	return rc;
}

long cwd_change(const char *path)
{
	struct route route = route_to("chdir", AT_FDCWD, path, WALK_FOLLOW | ROUTE_DIRECTORY);

	return changed(ROUTE(route, change_to_served(route.served), FORWARD(chdir, route.path)));
}

long cwd_change_to(int fd)
{
	struct route route = route_to("fchdir", fd, table_peek(fd) ? "" : NULL, WALK_EMPTY);

	return changed(ROUTE(route, change_to_served(route.served), FORWARD(fchdir, fd)));
}

long cwd_get(char *buffer, size_t size)
{
	char *path = view_poll() ? pool_get_text() : NULL;
	long rc = SHIM_PASS;

	if (path && SYS(getcwd, path, PATH_MAX) > 0 && standin_decode(path)) {
		rc = (long)strlen(path) + 1;
		if ((size_t)rc > size)
			rc = -ERANGE;
		else if (buffer)
			memcpy(buffer, path, rc);
	}
	pool_put_text(path);
	return rc;
}
