#include "shim/ops/cwd.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/fd/fd_table.h"
#include "shim/path/passthrough.h"
#include "shim/path/route.h"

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

/* Without its index, a mapped dataset's source says what exists, but is never entered. */
static long change_to_diverted(const struct place *place, char *path)
{
	char *real = pool_get_text();
	int fd = real ? sys_open(place->path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -ENOMEM;
	long rc = MIN(fd, 0);

	if (rc == 0 && proxy_kernel_path(fd, path) && proxy_map_back(place->mount, path))
		rc = standin_make(real, path) ?: FORWARD(chdir, real);
	else if (rc == 0)
		rc = FORWARD(fchdir, fd);
	if (fd >= 0)
		SYS(close, fd);
	pool_put_text(real);
	return rc;
}

/* A stand-in that was entered by its own name would pass for what it stands for. */
static bool is_bare_standin(const struct route *route, int fd, char *path)
{
	if (fd < 0)
		return route->path && standin_may_be_named(route->path);
	return proxy_kernel_path(fd, path) && standin_is_named(path);
}

/* `fd` is -1 to go by the route's path. */
static long change_to_real(const struct route *route, int fd)
{
	char *path = view_poll() ? pool_get_text() : NULL;
	long rc;

	if (path && route_is_diverted(route))
		rc = change_to_diverted(route->place, path);
	else if (path && is_bare_standin(route, fd, path))
		rc = -EACCES;
	else
		rc = fd < 0 ? FORWARD(chdir, route->path) : FORWARD(fchdir, fd);
	pool_put_text(path);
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

	return changed(ROUTE(route, change_to_served(route.served), change_to_real(&route, -1)));
}

long cwd_change_to(int fd)
{
	const bool ours = table_peek(fd) || (view_poll() && proxy_may_be(fd));
	struct route route = route_to("fchdir", fd, ours ? "" : NULL, WALK_EMPTY);

	if (fd < 0)
		return -EBADF;
	return changed(ROUTE(route, change_to_served(route.served), change_to_real(&route, fd)));
}

long cwd_get(char *buffer, size_t size)
{
	char *path = view_poll() ? pool_get_text() : NULL;
	long rc = SHIM_PASS;

	if (path && proxy_kernel_path(AT_FDCWD, path) && standin_decode(path)) {
		rc = (long)strlen(path) + 1;
		if ((size_t)rc > size)
			rc = -ERANGE;
		else if (buffer)
			memcpy(buffer, path, rc);
	}
	pool_put_text(path);
	return rc;
}
