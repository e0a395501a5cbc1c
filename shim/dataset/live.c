#include "shim/dataset/live.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "cachestore/host/base/sys.h"
#include "shim/base/log.h"
#include "shim/base/slab.h"
#include "shim/dataset/identity.h"
#include "shim/dataset/source_dir.h"
#include "shim/dataset/warn.h"

static atomic_bool has_range_locks;

void live_note_range_lock(void)
{
	has_range_locks = true;
}

static struct timespec to_timespec(struct statx_timestamp time)
{
	return (struct timespec){ time.tv_sec, time.tv_nsec };
}

int live_stat(int dirfd, const char *path, struct stat *st, int flags)
{
	struct statx found = { 0 };
	const int rc =
		SYS(statx, dirfd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found);

	/* An old kernel has no statx, and an old container runtime forbids it. */
	if (rc == -ENOSYS || rc == -EPERM)
		return sys_stat(dirfd, path, st, flags);
	*st = (struct stat){
		.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
		.st_ino = found.stx_ino,
		.st_mode = found.stx_mode,
		.st_nlink = found.stx_nlink,
		.st_uid = found.stx_uid,
		.st_gid = found.stx_gid,
		.st_size = (off_t)found.stx_size,
		.st_mtim = to_timespec(found.stx_mtime),
		.st_ctim = to_timespec(found.stx_ctime),
	};
	return rc;
}

bool live_matches(const struct cs_entry *entry, const struct stat *found)
{
	/* On FUSE, a change of mode or owner need not move any time. */
	return cs_entry_matches(entry, found) && found->st_mode == entry->mode &&
	       found->st_uid == entry->uid && found->st_gid == entry->gid;
}

static bool root_is_gone(const struct dataset *dataset)
{
	const struct cs_entry *root = &dataset->index.root;
	struct stat st;
	const int rc = live_stat(AT_FDCWD, dataset->prefix, &st, 0);

	if (rc < 0)
		return rc != -EACCES;
	if (st.st_ino == root->ino && st.st_dev == identity_device(dataset, root))
		return false;
	return !source_dir_exists(dataset);
}

/*
 * Whether the deepest directory that exists on the way to `dir` is on another device
 * than it was.
 */
static bool has_lost_its_mount(const struct dataset *dataset, char *dir)
{
	const char *below = dir + dataset->prefix_length;
	struct cs_entry listed;
	uint64_t position;
	struct stat st;

	while (*below && (sys_stat(AT_FDCWD, dir, &st, 0) < 0 || !S_ISDIR(st.st_mode)))
		*strrchr(dir, '/') = '\0';
	return *below && cs_index_locate(&dataset->index, below + 1, &listed, &position) == 0 &&
	       S_ISDIR(listed.mode) && !(listed.flags & CS_ENTRY_FOLLOWED) &&
	       st.st_dev != identity_device(dataset, &listed);
}

static bool submount_is_gone(const struct dataset *dataset, const char *path)
{
	char *dir = slab_get_text();
	bool is_gone = false;

	if (dir) {
		stpcpy(dir, path);
		is_gone = has_lost_its_mount(dataset, dir);
	}
	slab_put_text(dir);
	return is_gone;
}

bool live_source_is_gone(const struct dataset *dataset, const struct cs_entry *entry,
			 const char *path)
{
	const bool is_in_submount = entry->dev != dataset->index.root.dev;

	if (!root_is_gone(dataset) && !(is_in_submount && submount_is_gone(dataset, path)))
		return false;
	warn_source_gone(dataset);
	return true;
}

bool live_may_be_mount_point(const struct dataset *dataset, const struct cs_entry *entry)
{
	return entry->id == CS_ROOT_ID ||
	       (S_ISDIR(entry->mode) && entry->dev != dataset->index.root.dev);
}

/* A FUSE server may answer stat from a cache of its own, which only an open gets past. */
static int stat_by_opening(const char *path, struct stat *st, int flags)
{
	const int no_follow = flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0;
	const int fd = sys_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | no_follow);
	int rc;

	if (fd < 0)
		return dataset_error_is_shortage(fd) ? live_stat(AT_FDCWD, path, st, flags) : fd;
	rc = live_stat(fd, "", st, AT_EMPTY_PATH);
	SYS(close, fd);
	return rc;
}

static int stat_at_source(const struct cs_entry *entry, const char *path, bool opens,
			  struct stat *st)
{
	const int flags = entry->flags & CS_ENTRY_FOLLOWED ? 0 : AT_SYMLINK_NOFOLLOW;

	/* Programs that resolve each sample's path ask about its directories every time. */
	if (S_ISDIR(entry->mode))
		return sys_stat(AT_FDCWD, path, st, flags);
	if (opens && S_ISREG(entry->mode) && (entry->flags & CS_ENTRY_LOOSE_INODE) &&
	    !has_range_locks)
		return stat_by_opening(path, st, flags);
	return live_stat(AT_FDCWD, path, st, flags);
}

bool live_check(const struct dataset *dataset, const struct cs_entry *entry, const char *path,
		bool opens)
{
	struct stat st;
	const int rc = stat_at_source(entry, path, opens, &st);

	if (rc == 0 && live_matches(entry, &st))
		return true;
	if ((rc < 0 || live_may_be_mount_point(dataset, entry)) &&
	    live_source_is_gone(dataset, entry, path))
		return true;
	log_debug("'%s' has changed at the source", path);
	return false;
}
