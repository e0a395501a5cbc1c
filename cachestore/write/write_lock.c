#include "cachestore/write/write_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/util/fs.h"

/*
 * The lease itself is a flock. All else is said by shared locks on ranges of the same file, which
 * need no room on the disk and vanish with their holders.
 */
#define AT_BORROWED 0
#define AT_RECALLED 1
#define AT_WAITERS 2				    /* plus the purpose */
#define AT_CLAIM (AT_WAITERS + (UINT64_C(1) << 33)) /* the lock's length is the claim */
#define CLAIM_MAX (UINT64_C(1) << 61)

#define RECALL_PAUSE_MICROSECONDS 2000
#define RECALL_PAUSES 2500

static int open_lease(const char *cache, const char *name, int flags)
{
	char path[CS_PATH_MAX];

	return cs_open(cs_path(path, "%s/" CS_DIR_WRITE_LOCKS "/%s", cache, name), flags);
}

/* Runs `lock` on the lease's file, with one of its bytes marked meanwhile, or for good. */
static int take(const char *cache, const char *name, uint64_t byte, int (*lock)(int fd))
{
	int rc, fd = open_lease(cache, name, O_RDWR | O_CREAT);

	if (fd < 0)
		return fd;
	rc = cs_lock_range(fd, F_RDLCK, byte, 1) ?: lock(fd);
	if (rc == 0 && byte != AT_BORROWED)
		rc = cs_lock_range(fd, F_UNLCK, byte, 1);
	if (rc < 0)
		close(fd);
	return rc < 0 ? rc : fd;
}

static int lock_unless_held(int fd)
{
	for (int pauses = 0;; pauses++) {
		/* In this order, since a borrower that lets go drops both at once. */
		const bool borrowed = cs_locked_range(fd, AT_BORROWED, 1);
		const int rc = cs_flock(fd, LOCK_EX | LOCK_NB);

		if (rc != -EWOULDBLOCK || (!borrowed && pauses > 0) || pauses == RECALL_PAUSES)
			return rc;
		usleep(RECALL_PAUSE_MICROSECONDS);
	}
}

int cs_write_lock_try(const char *cache, const char *name)
{
	return take(cache, name, AT_RECALLED, lock_unless_held);
}

static int lock_when_free(int fd)
{
	return cs_flock(fd, LOCK_EX);
}

int cs_write_lock_wait(const char *cache, const char *name, uint32_t purpose)
{
	return take(cache, name, AT_WAITERS + (uint64_t)purpose, lock_when_free);
}

bool cs_write_lock_is_awaited(int write_lock, uint32_t purpose)
{
	const uint64_t after = AT_WAITERS + (uint64_t)purpose + 1;

	return (purpose > 0 && cs_locked_range(write_lock, AT_WAITERS, purpose)) ||
	       cs_locked_range(write_lock, after, AT_CLAIM - after);
}

static int lock_unless_wanted(int fd)
{
	return cs_write_lock_is_recalled(fd) ? -EWOULDBLOCK : cs_flock(fd, LOCK_EX | LOCK_NB);
}

int cs_write_lock_borrow(const char *cache, const char *name)
{
	if (cs_cache_owner_of(cache, name) != geteuid())
		return -EACCES;
	return take(cache, name, AT_BORROWED, lock_unless_wanted);
}

bool cs_write_lock_is_recalled(int write_lock)
{
	return cs_locked_range(write_lock, AT_RECALLED, AT_CLAIM - AT_RECALLED);
}

int cs_write_lock_set_quota(int write_lock, uint64_t bytes)
{
	bytes = MIN(MAX(bytes, 1), CLAIM_MAX);
	return cs_lock_range(write_lock, F_RDLCK, AT_CLAIM, bytes)
		       ?: cs_lock_range(write_lock, F_UNLCK, AT_CLAIM + bytes, CLAIM_MAX);
}

uint64_t cs_write_lock_get_quota(const char *cache, const char *name)
{
	int fd = open_lease(cache, name, O_RDONLY);
	const uint64_t bytes = fd < 0 ? 0 : cs_locked_range(fd, AT_CLAIM, 1);

	if (fd >= 0)
		close(fd);
	return bytes;
}

int cs_write_lock_write_note(int write_lock, const void *note, size_t length)
{
	return cs_write_at(write_lock, note, length, 0);
}

bool cs_write_lock_read_note(int write_lock, void *note, size_t length)
{
	return cs_read_at(write_lock, note, length, 0) == 0;
}
