#include "shim/live.h"

#include <sys/sysmacros.h>
#include <time.h>

#include "shim/identity.h"
#include "shim/log.h"
#include "shim/spare.h"
#include "shim/sys.h"

static atomic_bool has_range_locks;

void live_note_range_lock(void)
{
	has_range_locks = true;
}

time_t live_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec + 1;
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

bool live_source_is_gone(const struct mount *mount)
{
	const struct cs_entry *root = &mount->index.root;
	struct stat st;
	const int rc = live_stat(AT_FDCWD, mount->prefix, &st, 0);
	const bool is_listed_root =
		rc == 0 && st.st_ino == root->ino && st.st_dev == identity_device(mount, root);

	if (is_listed_root || rc == -EACCES || (rc == 0 && mount_has_source(mount)))
		return false;
	mount_warn_absent(mount);
	return true;
}

/* A FUSE server may answer stat from a cache of its own, which only an open gets past. */
static int stat_by_opening(const char *path, struct stat *st, int flags)
{
	const int no_follow = flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0;
	const int fd = sys_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | no_follow);
	int rc;

	if (fd < 0)
		return mount_error_is_shortage(fd) ? live_stat(AT_FDCWD, path, st, flags) : fd;
	rc = live_stat(fd, "", st, AT_EMPTY_PATH);
	SYS(close, fd);
	return rc;
}

static int look_at(const struct cs_entry *entry, const char *path, bool opens, struct stat *st)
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

bool live_check(const struct mount *mount, const struct cs_entry *entry, const char *path,
		bool opens)
{
	struct stat st;
	const int rc = look_at(entry, path, opens, &st);

	if (rc == 0 && live_matches(entry, &st))
		return true;
	/* Where nothing is mounted any more, the prefix is another directory. */
	if ((rc < 0 || entry->id == CS_ROOT_ID) && live_source_is_gone(mount))
		return true;
	log_debug("'%s' has changed at the source", path);
	return false;
}
