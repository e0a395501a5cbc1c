#include "shim/ops/cwd.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "shim/base/real.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/file.h"
#include "shim/path/passthrough.h"
#include "shim/path/route.h"

int cwd_real_dir(char *out, const struct lookup *lookup)
{
	struct stat st;

	if (!S_ISDIR(lookup->entry.mode))
		return -ENOTDIR;
	/* In place, a stand-in serves only if the source is away. */
	if ((!lookup->dataset || lookup->dataset->in_place) &&
	    sys_stat(AT_FDCWD, lookup->path, &st, 0) == 0) {
		stpcpy(out, lookup->path);
		return 0;
	}
	return lookup->entry.flags & CS_ENTRY_REFUSED ? -EACCES : stub_dir_make(out, lookup->path);
}

static long change_to_served(const struct lookup *lookup)
{
	char *real = slab_get_text();
	long rc = real ? cwd_real_dir(real, lookup) : -ENOMEM;

	if (rc == 0)
		rc = FORWARD(chdir, real);
	slab_put_text(real);
	return rc;
}

/* Without its index, a mapped dataset's source says what exists, but is never entered. */
static long change_to_diverted(const struct lookup *lookup, char *path)
{
	char *real = slab_get_text();
	int fd = real ? sys_open(lookup->path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -ENOMEM;
	long rc = MIN(fd, 0);

	if (rc == 0 && tagged_fd_kernel_path(fd, path) && tagged_fd_map_back(lookup->dataset, path))
		rc = stub_dir_make(real, path) ?: FORWARD(chdir, real);
	else if (rc == 0)
		rc = FORWARD(fchdir, fd);
	if (fd >= 0)
		SYS(close, fd);
	slab_put_text(real);
	return rc;
}

/* A stand-in that was entered by its own name would pass for what it stands for. */
static bool is_stub_dir_itself(const struct route *route, int fd, char *path)
{
	if (fd < 0)
		return route->path && stub_dir_may_be_named(route->path);
	return tagged_fd_kernel_path(fd, path) && stub_dir_is_named(path);
}

/* `fd` is -1 to go by the route's path. */
static long change_to_real(const struct route *route, int fd)
{
	char *path = catalog_poll() ? slab_get_text() : NULL;
	long rc;

	if (path && route_is_in_mapped_source(route))
		rc = change_to_diverted(route->lookup, path);
	else if (path && is_stub_dir_itself(route, fd, path))
		rc = -EACCES;
	else
		rc = fd < 0 ? FORWARD(chdir, route->path) : FORWARD(fchdir, fd);
	slab_put_text(path);
	return rc;
}

static long after_chdir(long rc)
{
	passthrough_forget();
	return rc;
}

long cwd_change(const char *path)
{
	struct route route = route_to("chdir", AT_FDCWD, path, WALK_FOLLOW | ROUTE_DIRECTORY);

	return after_chdir(
		ROUTE(route, change_to_served(route.served), change_to_real(&route, -1)));
}

long cwd_change_to(int fd)
{
	const bool ours = file_peek(fd) || (catalog_poll() && tagged_fd_may_be(fd));
	struct route route = route_to("fchdir", fd, ours ? "" : NULL, WALK_EMPTY);

	if (fd < 0)
		return -EBADF;
	return after_chdir(
		ROUTE(route, change_to_served(route.served), change_to_real(&route, fd)));
}

long cwd_get(char *buffer, size_t size)
{
	char *path = catalog_poll() ? slab_get_text() : NULL;
	long rc = SHIM_PASS;

	if (path && tagged_fd_kernel_path(AT_FDCWD, path) && stub_dir_decode(path)) {
		rc = (long)strlen(path) + 1;
		if ((size_t)rc > size)
			rc = -ERANGE;
		else if (buffer)
			memcpy(buffer, path, rc);
	}
	slab_put_text(path);
	return rc;
}
