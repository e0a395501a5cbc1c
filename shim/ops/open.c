#include "shim/ops/open.h"

#include <pthread.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "shim/base/config.h"
#include "shim/base/linux.h"
#include "shim/base/real.h"
#include "shim/dataset/dirty.h"
#include "shim/dataset/live.h"
#include "shim/dataset/rights.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/stub_dir.h"
#include "shim/file/database.h"
#include "shim/file/materialize.h"
#include "shim/ops/fd.h"
#include "shim/path/stale_write.h"

/* Before glibc 2.34 it is in libpthread, and without that there is nobody to cancel us. */
#pragma weak pthread_testcancel

/* Those that F_GETFL gives back, and those that count beside O_PATH. */
#define LASTING_FLAGS                                                                              \
	(O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | O_DIRECT | O_DIRECTORY | O_NOFOLLOW |          \
	 O_NOATIME | O_PATH)
#define PATH_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* Those that make sense on a file that stands for the one that was asked for. */
#define MATERIALIZE_FLAGS (O_CLOEXEC | O_NONBLOCK | O_APPEND | O_DIRECT | O_PATH)

/* The kernel sets this on every open. glibc defines O_LARGEFILE as 0. */
#if defined(__aarch64__)
#define KERNEL_LARGEFILE 0400000
#elif defined(__powerpc64__)
#define KERNEL_LARGEFILE 0200000
#else
#define KERNEL_LARGEFILE 0100000
#endif

void open_test_cancel(void)
{
	if (pthread_testcancel)
		pthread_testcancel();
}

static int effective_flags(int flags)
{
	return flags & O_PATH ? flags & PATH_FLAGS : flags;
}

static bool is_nameless(int flags)
{
	return (flags & O_TMPFILE) == O_TMPFILE;
}

static unsigned destructive_flag(int flags)
{
	if ((flags & O_CREAT) && (flags & O_EXCL))
		return 0;
	if (flags & O_TRUNC)
		return ROUTE_DISCARD;
	return flags & O_APPEND ? 0 : ROUTE_OVERWRITE;
}

struct route open_route(const char *call, int dirfd, const char *path, int flags)
{
	unsigned route = WALK_OPEN;

	if (flags & LINUX_O_EMPTYPATH)
		route |= WALK_EMPTY;
	flags = effective_flags(flags);
	if (!(flags & O_NOFOLLOW))
		route |= WALK_FOLLOW;
	if (flags & O_DIRECTORY)
		route |= ROUTE_DIRECTORY;
	/* A nameless file changes nothing until it is linked. */
	if (is_nameless(flags))
		return route_to(call, dirfd, path, route);
	if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
		route |= ROUTE_CHANGE | ROUTE_CONTENT | destructive_flag(flags);
	if (flags & O_CREAT)
		route |= ROUTE_CREATE | ROUTE_CONTENT;
	if ((flags & O_CREAT) && (flags & O_EXCL))
		route |= ROUTE_NEW_NAME;
	return route_to(call, dirfd, path, route);
}

static struct version version_of(const struct lookup *lookup)
{
	return (struct version){ lookup->catalog_ref, lookup->catalog, lookup->dataset,
				 lookup->path, lookup->entry };
}

static struct file *create_file(const struct lookup *lookup, enum file_state state, int flags)
{
	const struct version version = version_of(lookup);
	struct file *file = file_create(
		state, &version, (flags & LASTING_FLAGS) | (flags & O_PATH ? 0 : KERNEL_LARGEFILE));

	if (!file)
		return NULL;
	file->direct =
		state == FILE_LOCAL && (flags & O_DIRECT) && lookup->entry.size >= CS_LARGE_MIN;
	if (live_needs_check(lookup->dataset, &lookup->entry, false) &&
	    S_ISREG(lookup->entry.mode) && !(flags & O_PATH))
		file->checked_at = sys_coarse_seconds();
	return file;
}

/* A vfork child keeps what it opens to itself. */
static int install(const struct lookup *lookup, enum file_state state, int flags, int fd)
{
	if (fd < 0 || critical_in_vfork_child())
		return fd;
	return file_install(create_file(lookup, state, flags), fd);
}

static int install_virtual(const struct lookup *lookup, int flags, const struct content *content)
{
	struct file *file = create_file(lookup, FILE_VIRTUAL, flags);
	int fd;

	if (!file) {
		cs_pack_put(&packs_cache, content->pack);
		return -ENOMEM;
	}
	file->pack = content->pack;
	file->pack_offset = content->offset;
	file->ranged = content->kind == CONTENT_RANGED;
	file->version.seen = &file->block.seen;
	fd = file_install_virtual(file, flags & O_CLOEXEC);
	/* libc reads the standard descriptors by itself. */
	if (fd >= 0 && fd <= STDERR_FILENO)
		materialize_fd(fd);
	return fd;
}

static int open_ancestor(const struct lookup *lookup, int flags)
{
	int fd;

	fd_cache_close_all();
	fd = sys_open(lookup->path, flags);
	if (fd == -ENOENT)
		fd = stub_dir_open(lookup->path, flags);
	return install(lookup, FILE_ANCESTOR, flags, fd);
}

/* It is listed by the kernel. -ENODATA: the source is gone, so the index has to do. */
static int open_live_directory(const struct lookup *lookup, int flags)
{
	int fd;

	fd_cache_close_all();
	fd = source_dir_open(lookup->dataset, lookup->path, flags | O_DIRECTORY);
	if (dataset_error_is_shortage(fd))
		return fd;
	if ((fd < 0 || live_may_be_mount_point(lookup->dataset, &lookup->entry)) &&
	    live_source_is_gone(lookup->dataset, &lookup->entry, lookup->path)) {
		if (fd >= 0)
			SYS(close, fd);
		return -ENODATA;
	}
	return fd < 0 ? SHIM_PASS : install(lookup, FILE_PASSTHROUGH, flags, fd);
}

static int install_content(struct lookup *lookup, int flags, const struct content *content)
{
	switch (content->kind) {
	case CONTENT_PACKED:
	case CONTENT_RANGED:
		return install_virtual(lookup, flags, content);
	case CONTENT_LOCAL:
		return install(lookup, FILE_LOCAL, flags, content->fd);
	case CONTENT_SOURCE:
		return install(lookup, FILE_SOURCE, flags, content->fd);
	default:
		dirty_mark_changed(lookup->dataset, lookup->last_probe.name_key);
		return SHIM_PASS;
	}
}

static void count_open(const struct lookup *lookup, bool hit)
{
	cs_access_stats_count(&lookup->dataset->access_stats, lookup->entry.id, hit);
	if (config.job_stats)
		cs_job_stats_count(config.job_stats, hit, lookup->entry.size);
}

static int open_regular(struct lookup *lookup, int flags)
{
	const struct version version = version_of(lookup);
	struct content content;
	int rc;

	if (database_includes(&version))
		return SHIM_PASS;
	rc = content_open(&content, &version, flags & MATERIALIZE_FLAGS, critical_in_vfork_child());
	if (rc == 0)
		rc = install_content(lookup, flags, &content);
	if (lookup->dataset->in_place)
		stale_write_note_read(lookup);
	/* An open that is going to be tried again is counted then. */
	if (rc != SHIM_RETRY && !dataset_error_is_shortage(rc) && !(flags & O_PATH))
		count_open(lookup, !content.missed);
	/* A file that the fill could not read has no bytes here, and that is no damage. */
	return rc == -EIO && !rights_by_mode(&lookup->entry, R_OK, true) ? -EACCES : rc;
}

static int check_access(const struct lookup *lookup, int flags)
{
	const struct cs_entry *entry = &lookup->entry;
	const bool in_place = lookup->dataset->in_place;

	if (flags & O_PATH)
		return 0;
	if (S_ISLNK(entry->mode))
		return -ELOOP;
	if (in_place && (entry->flags & CS_ENTRY_PARTIAL))
		return SHIM_PASS;
	if (!rights_permit(lookup->dataset, entry, R_OK, true))
		return in_place ? SHIM_PASS : -EACCES;
	return S_ISDIR(entry->mode) && (flags & O_DIRECT) ? -EINVAL : 0;
}

int open_served(struct lookup *lookup, int flags)
{
	const struct content none = { 0 };
	const mode_t mode = lookup->entry.mode;
	int rc;

	flags = effective_flags(flags);
	if (lookup->kind == LOOKUP_ANCESTOR)
		return is_nameless(flags) ? SHIM_PASS : open_ancestor(lookup, flags);
	if ((flags & O_DIRECTORY) && !S_ISDIR(mode))
		return -ENOTDIR;
	if (is_nameless(flags))
		return lookup->dataset->in_place ? SHIM_PASS : -EROFS;
	if (S_ISDIR(mode) && lookup_needs_check(lookup)) {
		rc = open_live_directory(lookup, flags);
		if (rc != -ENODATA)
			return rc;
	}
	rc = check_access(lookup, flags);
	if (rc < 0)
		return rc;
	if (S_ISREG(mode) && (!(flags & O_PATH) || critical_in_vfork_child()))
		return open_regular(lookup, flags);
	if (!critical_in_vfork_child())
		return install_virtual(lookup, flags, &none);
	return lookup->dataset->in_place ? SHIM_PASS : stub_dir_open(lookup->path, flags);
}

int open_served_for_kernel(struct lookup *lookup, int flags)
{
	int fd = open_served(lookup, flags);
	int rc = fd < 0 ? 0 : materialize_fd(fd);

	if (rc < 0)
		fd_close(fd);
	return rc < 0 ? rc : fd;
}
