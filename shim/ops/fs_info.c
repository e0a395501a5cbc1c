#include "shim/ops/fs_info.h"

#include <sys/inotify.h>
#include <sys/statvfs.h>

#include "shim/base/config.h"
#include "shim/base/real.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/stub_dir.h"
#include "shim/file/file.h"

/* Whether the call can go straight to the kernel, be it only for its EBADF. */
static bool skips_routing(int fd, unsigned flags)
{
	struct file *file = file_get(fd);
	bool kernels = flags & ROUTE_WRITES ? fd < 0 : !file;

	if (file && (file->flags & O_PATH) && !(flags & FS_INFO_ALLOWS_O_PATH))
		kernels = true;
	file_put(file);
	return kernels;
}

struct route fs_info_route(const char *call, struct subject subject, unsigned flags)
{
	if (subject.kind != SUBJECT_FD)
		return route_to(call, AT_FDCWD, subject.path,
				flags | (subject.kind == SUBJECT_PATH ? WALK_FOLLOW : 0));
	return route_to(call, subject.fd, skips_routing(subject.fd, flags) ? NULL : "",
			flags | WALK_EMPTY);
}

/* In place, `df` wants the source's answer; but `find` asks of every directory that it opens. */
const char *fs_info_path(const struct lookup *lookup, struct subject subject, bool *read_only)
{
	const struct dataset *dataset = lookup->dataset;

	*read_only = dataset && !dataset->in_place;
	if (dataset && dataset->in_place && subject.kind != SUBJECT_FD &&
	    source_dir_exists(dataset))
		return lookup->path;
	return config.cache.dir;
}

static long statfs_served(const struct lookup *lookup, struct subject subject, struct statfs *out)
{
	bool read_only;
	long rc = SYS(statfs, fs_info_path(lookup, subject, &read_only), out);

	if (rc == 0 && read_only)
		out->f_flags |= ST_RDONLY;
	return rc;
}

long fs_info_statfs(struct subject subject, struct statfs *out)
{
	struct route route = fs_info_route("statfs", subject, FS_INFO_ALLOWS_O_PATH);

	return ROUTE(route, statfs_served(route.served, subject, out),
		     subject.kind == SUBJECT_FD ? FORWARD(fstatfs, subject.fd, out)
						: FORWARD(statfs, route.path, out));
}

/* A mapped file is never written, and neither is its stand-in. */
static long watch_served(const struct lookup *lookup, int fd, uint32_t mask)
{
	char *path;
	long rc;

	if (lookup->dataset && lookup->dataset->in_place)
		return SHIM_PASS;
	if ((mask & IN_ONLYDIR) && !S_ISDIR(lookup->entry.mode))
		return -ENOTDIR;
	path = slab_get_text();
	rc = path ? stub_dir_make(path, lookup->path) : -ENOMEM;
	if (rc == 0)
		rc = FORWARD(inotify_add_watch, fd, path, mask);
	slab_put_text(path);
	return rc;
}

long fs_info_add_watch(int fd, const char *path, uint32_t mask)
{
	struct route route =
		fs_info_route("inotify", mask & IN_DONT_FOLLOW ? BY_LINK(path) : BY_PATH(path), 0);

	return ROUTE(route, watch_served(route.served, fd, mask),
		     FORWARD(inotify_add_watch, fd, route.path, mask));
}

long fs_info_name_to_handle(int dirfd, const char *path, struct file_handle *handle, int *mount_id,
			    int flags)
{
	struct route route =
		route_to("name_to_handle", dirfd, path,
			 route_flags_from_at(
				 flags & AT_SYMLINK_FOLLOW ? flags : flags | AT_SYMLINK_NOFOLLOW));

	return ROUTE(route, -EOPNOTSUPP,
		     FORWARD(name_to_handle_at, route.dirfd, route.path, handle, mount_id, flags));
}
