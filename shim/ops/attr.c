#include "shim/ops/attr.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "shim/base/log.h"
#include "shim/base/real.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/stub_dir.h"
#include "shim/dataset/tagged_fd.h"
#include "shim/file/refresh.h"
#include "shim/path/route.h"

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)

static bool names_descriptor(int dirfd, const char *path, int flags)
{
	return (flags & AT_EMPTY_PATH) && (!path || *path == '\0') && dirfd >= 0;
}

static long stat_entry(struct stat *st, const struct dataset *dataset, const struct cs_entry *entry)
{
	if (!st)
		return -EFAULT;
	identity_stat(st, dataset, entry);
	return 0;
}

static long stat_file(const struct file *file, int fd, struct stat *st)
{
	const struct version *version = &file->version;
	long rc = stat_entry(st, version->dataset, &version->entry);

	/* In place, a miss reads the source as it is now, so must see the size that it has now. */
	if (rc == 0 && file->state == FILE_SOURCE && dataset_shows_changes(version->dataset)) {
		rc = sys_fstat(fd, st);
		st->st_dev = identity_device(version->dataset, &version->entry);
		st->st_ino = version->entry.ino;
	}
	if (rc == 0 && file->direct)
		rc = identity_show_true(fd, st);
	return rc;
}

static long stat_descriptor(int fd, struct stat *st)
{
	const uintptr_t value = file_peek(fd);
	struct file *file;
	long rc;

	if (!value || (value & FD_TABLE_PRIVATE))
		return value ? -EBADF : SHIM_PASS;
	file = refresh_get(fd);
	if (file_is_cached_live(file))
		refresh_from_source(file, fd, false);
	rc = file_is_served(file) ? stat_file(file, fd, st) : SHIM_PASS;
	file_put(file);
	return rc;
}

static bool may_be_substitute(mode_t mode)
{
	return (mode & S_ISVTX) && (identity_has_copy_mode(mode) || stub_dir_has_mode(mode));
}

static bool recover_stub_dir(int fd, struct stat *st)
{
	char *path = slab_get_text();
	bool recovered = path && tagged_fd_kernel_path(fd, path) &&
			 tagged_fd_decode_stub_dir(fd, path) &&
			 attr_stat(AT_FDCWD, path, st, 0) == 0;

	slab_put_text(path);
	return recovered;
}

/* The kernel has described a copy or a stand-in, which came here by exec or through a socket. */
static bool recover_identity(int dirfd, const char *path, struct stat *st)
{
	const bool named = path && *path;
	bool recovered;
	int fd;

	/* A stand-in that is asked for by its own name, as by `rm -r`, is just itself. */
	if (!catalog_poll() || (named && S_ISDIR(st->st_mode)))
		return false;
	fd = named ? SYS(openat, dirfd, path, O_RDONLY | O_CLOEXEC) : dirfd;
	if (fd < 0)
		return false;
	recovered = S_ISDIR(st->st_mode) ? recover_stub_dir(fd, st) : identity_recover(fd, st);
	if (named)
		SYS(close, fd);
	return recovered;
}

static long correct_stat(long rc, int dirfd, const char *path, struct stat *st)
{
	if (rc == 0 && st && may_be_substitute(st->st_mode))
		recover_identity(dirfd, path, st);
	return rc;
}

long attr_fstat(int fd, struct stat *st)
{
	long rc = stat_descriptor(fd, st);

	return rc != SHIM_PASS ? rc : correct_stat(FORWARD(fstat, fd, st), fd, "", st);
}

static long stat_plain_name(int dirfd, const char *name, struct stat *st)
{
	struct file *dir = name && catalog_poll() ? file_get(dirfd) : NULL;
	struct cs_entry entry;
	long rc = SHIM_PASS;

	if (file_is_served(dir) && lookup_find_plain(&dir->version, name, &entry)) {
		log_debug("stat '%s': served in '%s'", name, dir->version.path);
		rc = stat_entry(st, dir->version.dataset, &entry);
	}
	file_put(dir);
	return rc;
}

long attr_stat(int dirfd, const char *path, struct stat *st, int flags)
{
	struct route route =
		route_to("stat", dirfd, path, WALK_DESCRIBE | route_flags_from_at(flags));
	long rc;

	if (flags & ~STAT_FLAGS)
		return FORWARD(fstatat, dirfd, path, st, flags);
	if (names_descriptor(dirfd, path, flags))
		return attr_fstat(dirfd, st);
	if (file_peek(dirfd) && (rc = stat_plain_name(dirfd, path, st)) != SHIM_PASS)
		return rc;
	return ROUTE(route, stat_entry(st, route.served->dataset, &route.served->entry),
		     correct_stat(FORWARD(fstatat, route.dirfd, route.path, st, flags), route.dirfd,
				  route.path, st));
}

static struct statx_timestamp to_timestamp(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec };
}

static long to_statx(struct statx *out, const struct stat *st)
{
	if (!out)
		return -EFAULT;
	*out = (struct statx){
		.stx_mask = STATX_BASIC_STATS,
		.stx_blksize = st->st_blksize,
		.stx_nlink = st->st_nlink,
		.stx_uid = st->st_uid,
		.stx_gid = st->st_gid,
		.stx_mode = st->st_mode,
		.stx_ino = st->st_ino,
		.stx_size = st->st_size,
		.stx_blocks = st->st_blocks,
		.stx_atime = to_timestamp(st->st_atim),
		.stx_ctime = to_timestamp(st->st_ctim),
		.stx_mtime = to_timestamp(st->st_mtim),
		.stx_dev_major = major(st->st_dev),
		.stx_dev_minor = minor(st->st_dev),
	};
	return 0;
}

static long statx_served(struct statx *out, const struct lookup *lookup)
{
	struct stat st;

	identity_stat(&st, lookup->dataset, &lookup->entry);
	return to_statx(out, &st);
}

static long forward_statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	long rc = FORWARD(statx, dirfd, path, flags, mask, out);
	struct stat st;

	if (rc < 0 || !may_be_substitute(out->stx_mode))
		return rc;
	st = (struct stat){ .st_mode = out->stx_mode, .st_size = (off_t)out->stx_size };
	return recover_identity(dirfd, path, &st) ? to_statx(out, &st) : 0;
}

long attr_statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	struct route route =
		route_to("statx", dirfd, path, WALK_DESCRIBE | route_flags_from_at(flags));
	struct stat st;
	long rc;

	if ((flags & ~STAT_FLAGS) || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE ||
	    (mask & STATX__RESERVED))
		return FORWARD(statx, dirfd, path, flags, mask, out);
	if (names_descriptor(dirfd, path, flags)) {
		rc = stat_descriptor(dirfd, &st);
		if (rc == SHIM_PASS)
			return forward_statx(dirfd, path, flags, mask, out);
		return rc < 0 ? rc : to_statx(out, &st);
	}
	if (file_peek(dirfd) && stat_plain_name(dirfd, path, &st) == 0)
		return to_statx(out, &st);
	return ROUTE(route, statx_served(out, route.served),
		     forward_statx(route.dirfd, route.path, flags, mask, out));
}

static long copy_text(char *buffer, size_t size, const char *text, size_t length)
{
	if (!buffer)
		return -EFAULT;
	memcpy(buffer, text, MIN(size, length));
	return (long)MIN(size, length);
}

static long readlink_served(const struct lookup *lookup, const char *path, char *buffer,
			    size_t size)
{
	long length;

	if (lookup->kind == LOOKUP_MAGIC_LINK)
		return copy_text(buffer, size, lookup->path, lookup->length);
	if (!S_ISLNK(lookup->entry.mode))
		return *path ? -EINVAL : -ENOENT;
	length = copy_text(buffer, size, lookup->entry.target, lookup->entry.target_length);
	return dataset_index_was_lost(lookup->dataset) ? SHIM_RETRY : length;
}

long attr_readlink(int dirfd, const char *path, char *buffer, size_t size)
{
	struct route route =
		route_to("readlink", dirfd, path, WALK_DESCRIBE | WALK_READLINK | WALK_EMPTY);

	if ((int)size <= 0)
		return -EINVAL;
	return ROUTE(route, readlink_served(route.served, path, buffer, size),
		     FORWARD(readlinkat, route.dirfd, route.path, buffer, size));
}
