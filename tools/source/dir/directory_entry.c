/* Gets a file's attributes, and turns them into an entry whose times can serve as its version. */
#include <fcntl.h>
#include <unistd.h>

#include "tools/source/dir/directory.h"
#include "tools/source/dir/nfs.h"
#include "tools/util/clock.h"

/* The clock may still be at a time this recent, since a server's clock may be behind ours. */
#define RECENT_SECONDS 300

/* The seconds to wait for a tick, on a clock that counts in fractions, seconds or twos. */
#define TICK_FINE 0.02
#define TICK_ONE_SECOND 1.02
#define TICK_TWO_SECONDS 2.02

int directory_stat(int dirfd, const char *path, struct stat *st, int flags, bool revalidate)
{
	if (revalidate) {
		const int rc = nfs_revalidate(dirfd, path, flags);

		if (rc < 0)
			return rc;
	}
	return fstatat(dirfd, path, st, flags) == 0 ? 0 : -errno;
}

static bool mode_allows_reading(const struct stat *st)
{
	if (st->st_uid == geteuid())
		return st->st_mode & S_IRUSR;
	if (st->st_gid == getegid() || group_member(st->st_gid))
		return st->st_mode & S_IRGRP;
	return st->st_mode & S_IROTH;
}

/*
 * An empty file is never fetched, so nothing would show whether it may be read, and the source has
 * to be asked. A server is spared that call if the mode lets the user read. For root it must let
 * everyone read, since the server may not honour root's privilege.
 */
static uint32_t flags_for_empty_file(const struct directory *directory, const char *path,
				     const struct stat *st)
{
	const bool mode_allows = mode_allows_reading(st);

	if (!directory->is_local && mode_allows && (geteuid() != 0 || (st->st_mode & S_IROTH)))
		return 0;
	if (faccessat(directory->root_fd, path, R_OK, 0) == 0)
		return mode_allows ? 0 : CS_ENTRY_ACL_READABLE;
	return errno == EACCES ? CS_ENTRY_REFUSED : 0;
}

struct cs_entry directory_entry(const struct directory *directory, const char *path,
				const struct stat *st, bool is_link)
{
	struct cs_entry entry = cs_entry_from_stat(st);

	if (directory->loose_inodes)
		entry.flags |= CS_ENTRY_LOOSE_INODE;
	if (is_link && !S_ISLNK(st->st_mode))
		entry.flags |= CS_ENTRY_FOLLOWED;
	if (S_ISREG(st->st_mode) && st->st_size == 0)
		entry.flags |= flags_for_empty_file(directory, path, st);
	return entry;
}

/* Returns the longest tick that a clock may have, given one time that it has shown. */
static double longest_tick(struct timespec time)
{
	if (time.tv_nsec != 0)
		return TICK_FINE;
	return time.tv_sec % 2 != 0 ? TICK_ONE_SECOND : TICK_TWO_SECONDS;
}

void directory_note_ctime(struct directory *directory, struct timespec ctime)
{
	const double tick = longest_tick(ctime);
	const double known = directory->clock_tick;

	if (tick == known)
		return;
	/* A coarse tick is replaced only by an odd second, which rules out counting in twos. */
	if (known >= 1 && tick != TICK_ONE_SECOND)
		return;
	if (ctime.tv_sec >= time(NULL) - RECENT_SECONDS)
		directory->clock_tick = tick;
}

void directory_wait_for_tick(struct directory *directory)
{
	clock_sleep_until(clock_now() + directory->clock_tick);
	directory->clock_tick = 0;
}
