#include "cachestore/host/read/drive_list.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"

static_assert(CS_DRIVE_LIST_DRIVES == CS_DRIVES_MAX && CS_DRIVE_LIST_PATH == CS_CACHE_PATH_MAX,
	      "a roster holds any cache");

/* Where the recorded drives are now. It is too large for the stack of a host program's thread. */
struct roll_call {
	const struct cs_cache *given;
	struct cs_disk_drive_list roster; /* without drives, if there is none */
	bool damaged;			  /* there is none because no copy is sound */
	/* For each recorded drive: its directory, or NULL if it is away. */
	const char *dirs[CS_DRIVES_MAX];

	struct cs_disk_drive_list copy; /* the latest to be read */
	struct cs_disk_drive_list next;
	struct cs_cache arranged;
};

static char *roster_path(char path[CS_PATH_MAX], const char *dir)
{
	return cs_path(path, "%s/" CS_FILE_DRIVE_LIST, dir);
}

static size_t size_of(const struct cs_disk_drive_list *roster)
{
	return offsetof(struct cs_disk_drive_list, drives) +
	       roster->count * sizeof(*roster->drives);
}

static uint64_t checksum_of(const struct cs_disk_drive_list *roster)
{
	const uint64_t seed = cs_hash(&roster->header, sizeof(roster->header), 0);

	return cs_hash(&roster->self, size_of(roster) - offsetof(struct cs_disk_drive_list, self),
		       seed);
}

static int read_file(struct cs_disk_drive_list *roster, int fd)
{
	int rc = cs_read_at(fd, roster, offsetof(struct cs_disk_drive_list, drives), 0)
			 ?: cs_header_check(&roster->header, CS_MAGIC_DRIVE_LIST, NULL);

	if (rc < 0)
		return rc;
	if (roster->count > CS_DRIVES_MAX || roster->self >= roster->count)
		return -EBADMSG;
	rc = cs_read_at(fd, roster->drives, roster->count * sizeof(*roster->drives),
			offsetof(struct cs_disk_drive_list, drives));
	for (unsigned i = 0; rc == 0 && i < roster->count; i++)
		if (!memchr(roster->drives[i].path, '\0', CS_DRIVE_LIST_PATH))
			rc = -EBADMSG;
	return rc == 0 && roster->checksum != checksum_of(roster) ? -EBADMSG : rc;
}

static int read_copy(struct cs_disk_drive_list *roster, const char *dir)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(roster_path(path, dir), O_RDONLY);
	const int rc = fd < 0 ? fd : read_file(roster, fd);

	if (fd >= 0)
		close(fd);
	if (rc != 0)
		roster->count = 0;
	return rc;
}

/* The id of the drive in `dir`, or 0 if that is no drive of this cache. */
static uint64_t id_in(struct roll_call *call, const char *dir)
{
	const struct cs_disk_drive_list *copy = &call->copy;

	if (read_copy(&call->copy, dir) != 0 ||
	    cs_header_check(&copy->header, CS_MAGIC_DRIVE_LIST, call->roster.header.uuid) != 0)
		return 0;
	return copy->drives[copy->self].id;
}

/* The place of that id in the roster, or -1. */
static int place_of(const struct cs_disk_drive_list *roster, uint64_t id)
{
	for (unsigned i = 0; i < roster->count; i++)
		if (roster->drives[i].id == id)
			return (int)i;
	return -1;
}

static bool is_placed(const struct roll_call *call, const char *dir)
{
	for (unsigned i = 0; i < call->roster.count; i++)
		if (call->dirs[i] && strcmp(call->dirs[i], dir) == 0)
			return true;
	return false;
}

static bool is_given(const struct roll_call *call, const char *dir)
{
	for (unsigned i = 0; i < call->given->drive_count; i++)
		if (strcmp(call->given->drives[i], dir) == 0)
			return true;
	return false;
}

static bool has_home(const struct roll_call *call)
{
	for (unsigned i = 0; i < call->given->drive_count; i++)
		if (cs_cache_is_home(call->given->drives[i]))
			return true;
	for (unsigned i = 0; i < call->roster.count; i++)
		if (call->dirs[i] && cs_cache_is_home(call->dirs[i]))
			return true;
	return false;
}

static bool is_same_dir(const char *a, const char *b)
{
	struct stat x, y;

	return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Whether a drive with that roster already has another directory for one of those that we have. */
static bool belongs_with_others(struct roll_call *call, const struct cs_disk_drive_list *theirs)
{
	for (unsigned i = 0; i < call->roster.count; i++) {
		const uint64_t id = call->roster.drives[i].id;
		const int place = call->dirs[i] ? place_of(theirs, id) : -1;
		const char *dir = place < 0 ? NULL : theirs->drives[place].path;

		if (dir && !is_same_dir(dir, call->dirs[i]) && id_in(call, dir) == id)
			return true;
	}
	return false;
}

/*
 * Two homes must never share a drive, since each would remove the other's packs. There are two once
 * a drive has taken the place of a home that then came back, or once `cp` has copied a home.
 */
static bool is_at_recorded_path(struct roll_call *call, const struct cs_disk_drive *drive)
{
	if (id_in(call, drive->path) != drive->id)
		return false;
	if (cs_cache_is_home(drive->path) && has_home(call))
		return false;
	call->next = call->copy;
	return !belongs_with_others(call, &call->next);
}

static void find_drives(struct roll_call *call)
{
	const struct cs_disk_drive_list *roster = &call->roster;

	memset(call->dirs, 0, sizeof(call->dirs));
	for (unsigned i = 0; i < call->given->drive_count; i++) {
		const char *dir = call->given->drives[i];
		const int place = place_of(roster, id_in(call, dir));

		if (place >= 0 && !call->dirs[place])
			call->dirs[place] = dir;
	}
	for (unsigned i = 0; i < roster->count; i++) {
		const struct cs_disk_drive *drive = &roster->drives[i];

		if (!call->dirs[i] && !is_placed(call, drive->path) &&
		    (is_given(call, drive->path) || is_at_recorded_path(call, drive)))
			call->dirs[i] = drive->path;
	}
}

/* A home that has no copy is a cache of its own, whatever its further drives once belonged to. */
static void read_first_sound_copy(struct roll_call *call)
{
	const struct cs_cache *given = call->given;

	for (unsigned i = 0; i < given->drive_count; i++) {
		const int rc = cs_cache_is_home(given->drives[i])
				       ? read_copy(&call->roster, given->drives[i])
				       : -EAGAIN;

		if (rc == 0 || rc == -ENOENT)
			return;
		call->damaged |= rc == -EBADMSG || rc == -EPROTO;
	}
	for (unsigned i = 0; i < given->drive_count && call->roster.count == 0; i++)
		call->damaged |= read_copy(&call->roster, given->drives[i]) == -EBADMSG;
	call->damaged &= call->roster.count == 0;
}

static struct roll_call *roll_call_open(const struct cs_cache *given)
{
	struct roll_call *call = mmap(NULL, sizeof(*call), PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (call == MAP_FAILED)
		return NULL;
	call->given = given;
	read_first_sound_copy(call);
	if (call->roster.count == 0)
		return call;
	find_drives(call);
	/* A further drive's copy is out of date if the drive was away or read-only at a change. */
	if (call->roster.self != 0 && call->dirs[0] &&
	    id_in(call, call->dirs[0]) == call->roster.drives[0].id) {
		call->roster = call->copy;
		find_drives(call);
	}
	return call;
}

static void roll_call_close(struct roll_call *call)
{
	munmap(call, sizeof(*call));
}

/* False if the given drives and the ones that were found are too many together. */
static bool arrange(struct roll_call *call)
{
	int rc = 0;

	for (unsigned i = 0; rc == 0 && i < call->roster.count; i++)
		if (call->dirs[i])
			rc = cs_cache_add_drive(&call->arranged, call->dirs[i]);
	for (unsigned i = 0; rc == 0 && i < call->given->drive_count; i++)
		rc = cs_cache_add_drive(&call->arranged, call->given->drives[i]);
	return rc == 0;
}

static bool is_any_away(const struct roll_call *call)
{
	for (unsigned i = 0; i < call->roster.count; i++)
		if (!call->dirs[i])
			return true;
	return call->damaged;
}

void cs_drive_list_apply(struct cs_cache *cache)
{
	char path[CS_PATH_MAX];
	struct roll_call *call;
	bool arranged;

	cache->may_lack_drives = cache->home_is_away = false;
	if (cache->drive_count == 0 ||
	    (cache->drive_count == 1 && access(roster_path(path, cache->dir), F_OK) != 0))
		return;
	call = roll_call_open(cache);
	arranged = call && arrange(call);
	cache->may_lack_drives = !arranged || is_any_away(call);
	if (!call)
		return;
	cache->home_is_away =
		(call->roster.count > 0 || call->damaged) && !call->dirs[0] && !has_home(call);
	if (arranged) {
		cache->drive_count = call->arranged.drive_count;
		memcpy(cache->drives, call->arranged.drives,
		       cache->drive_count * sizeof(*cache->drives));
	}
	roll_call_close(call);
}

int cs_drive_list_each_away(const struct cs_cache *cache, void (*visit)(const char *dir, void *arg),
			    void *arg)
{
	struct roll_call *call = roll_call_open(cache);
	int rc;

	if (!call)
		return -ENOMEM;
	for (unsigned i = 0; i < call->roster.count; i++)
		if (!call->dirs[i])
			visit(call->roster.drives[i].path, arg);
	rc = call->damaged ? -EBADMSG : 0;
	roll_call_close(call);
	return rc;
}

static int make_random(void *data, size_t length)
{
	return syscall(SYS_getrandom, data, length, 0) < 0 ? -errno : 0;
}

/* Adds a drive to the next roster. With an id of 0 it is a new one. */
static int enrol(struct roll_call *call, uint64_t id, const char *dir)
{
	struct cs_disk_drive_list *next = &call->next;
	struct cs_disk_drive *drive = &next->drives[next->count];

	if (next->count == CS_DRIVES_MAX)
		return -E2BIG;
	next->count++;
	*drive = (struct cs_disk_drive){ id };
	stpcpy(drive->path, dir);
	return id ? 0 : make_random(&drive->id, sizeof(drive->id));
}

static bool is_prepared(const char *dir)
{
	char path[CS_PATH_MAX];

	return access(cs_path(path, "%s/" CS_DIR_DATASETS, dir), F_OK) == 0;
}

/* Another home makes another cache, so that the former one finds no drives if it comes back. */
static int begin_next(struct roll_call *call)
{
	uint8_t uuid[sizeof(call->roster.header.uuid)];
	int rc = 0;

	if (call->dirs[0] && strcmp(call->dirs[0], call->given->dir) == 0) {
		memcpy(uuid, call->roster.header.uuid, sizeof(uuid));
	} else {
		call->roster.count = 0;
		rc = make_random(uuid, sizeof(uuid));
	}
	call->next.header = cs_header_make(CS_MAGIC_DRIVE_LIST, uuid);
	call->next.count = 0;
	return rc;
}

static int draw_up_next(struct roll_call *call, bool keeps_absent)
{
	const struct cs_cache *given = call->given;
	int rc = begin_next(call);

	for (unsigned i = 0; rc == 0 && i < call->roster.count; i++) {
		const struct cs_disk_drive *drive = &call->roster.drives[i];

		if (keeps_absent || (call->dirs[i] && is_prepared(call->dirs[i])))
			rc = enrol(call, drive->id, call->dirs[i] ?: drive->path);
	}
	for (unsigned i = 0; rc == 0 && i < given->drive_count; i++)
		if (!is_placed(call, given->drives[i]) && is_prepared(given->drives[i]))
			rc = enrol(call, 0, given->drives[i]);
	return rc;
}

/* The drive may have been shared since the copy was written. */
static int share_copy(const char *path)
{
	int rc, fd = cs_open(path, O_RDONLY);

	if (fd < 0)
		return fd;
	rc = cs_permissions_like_parent(fd, path);
	close(fd);
	return rc;
}

static int write_copy(struct roll_call *call, unsigned drive)
{
	struct cs_disk_drive_list *next = &call->next;
	const char *dir = next->drives[drive].path;
	const size_t size = size_of(next);
	char path[CS_PATH_MAX];

	roster_path(path, dir);
	next->self = drive;
	next->checksum = checksum_of(next);
	if (read_copy(&call->copy, dir) == 0 && memcmp(&call->copy, next, size) == 0)
		return share_copy(path);
	return cs_install(path, next, size, size, 0);
}

static bool is_away(const struct roll_call *call, uint64_t id)
{
	const int place = place_of(&call->roster, id);

	return place >= 0 && !call->dirs[place];
}

/*
 * The home comes last, so that a crash leaves it listing no drive that has yet to hear of it. A
 * further drive that cannot be written is found only when it is named, and holds nothing up.
 */
static int write_next(struct roll_call *call)
{
	char path[CS_PATH_MAX];

	if (call->next.count <= 1)
		return cs_remove(roster_path(path, call->given->dir));
	for (unsigned i = 1; i < call->next.count; i++)
		if (!is_away(call, call->next.drives[i].id) &&
		    is_prepared(call->next.drives[i].path))
			write_copy(call, i);
	return write_copy(call, 0);
}

static int record(const struct cs_cache *cache, bool keeps_absent)
{
	const int lock = cs_open_locked(cache->dir, O_RDONLY, LOCK_EX);
	struct roll_call *call = lock < 0 ? NULL : roll_call_open(cache);
	int rc = lock < 0 ? lock : -ENOMEM;

	if (call) {
		/*
		 * The given drives may not be all, and the damaged copy is the only
		 * sign of that.
		 */
		if (call->damaged && keeps_absent)
			rc = 0;
		else
			rc = draw_up_next(call, keeps_absent) ?: write_next(call);
		roll_call_close(call);
	}
	if (lock >= 0)
		close(lock);
	return rc;
}

int cs_drive_list_update(const struct cs_cache *cache)
{
	return cache->drive_count > 1 ? record(cache, true) : 0;
}

int cs_drive_list_forget_absent(const struct cs_cache *cache)
{
	return record(cache, false);
}

int cs_drive_list_check(char path[CS_PATH_MAX], const char *dir)
{
	struct cs_disk_drive_list copy;
	const int rc = read_copy(&copy, dir);

	roster_path(path, dir);
	return rc == -EBADMSG || rc == -EPROTO ? rc : 0;
}
