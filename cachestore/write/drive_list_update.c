/*
 * Writes the drive list. With the home locked, it searches for the recorded drives, builds the next
 * list from what it found, and writes a copy of that list to each drive.
 */
#include "cachestore/write/drive_list_update.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cachestore/host/read/drive_list.h"
#include "cachestore/util/fs.h"

int cs_drive_list_each_away(const struct cs_cache *cache, void (*visit)(const char *dir, void *arg),
			    void *arg)
{
	struct cs_drive_search *search = cs_drive_search_open(cache);
	int rc;

	if (!search)
		return -ENOMEM;
	for (unsigned i = 0; i < search->list.count; i++)
		if (!search->dirs[i])
			visit(search->list.drives[i].path, arg);
	rc = search->damaged ? -EBADMSG : 0;
	cs_drive_search_close(search);
	return rc;
}

static int make_random(void *data, size_t length)
{
	return syscall(SYS_getrandom, data, length, 0) < 0 ? -errno : 0;
}

/* Adds a drive to the next list. If `id` is 0, the drive is new, and gets a random id. */
static int add_drive(struct cs_drive_search *search, uint64_t id, const char *dir)
{
	struct cs_disk_drive_list *next = &search->next;
	struct cs_disk_drive *drive;

	if (next->count == CS_DRIVES_MAX)
		return -E2BIG;
	drive = &next->drives[next->count++];
	*drive = (struct cs_disk_drive){ .id = id };
	stpcpy(drive->path, dir);
	if (id == 0)
		return make_random(&drive->id, sizeof(drive->id));
	return 0;
}

static bool is_prepared(const char *dir)
{
	char path[CS_PATH_MAX];

	return access(cs_path(path, "%s/" CS_DIR_DATASETS, dir), F_OK) == 0;
}

/*
 * Starts the next list with no drives. If another drive has become the home, the old list is
 * dropped and the cache gets a new UUID. So if the former home comes back, it finds none of these
 * drives.
 */
static int start_next_list(struct cs_drive_search *search)
{
	const char *recorded_home = search->dirs[0];
	uint8_t uuid[sizeof(search->list.header.uuid)];
	int rc = 0;

	if (recorded_home && strcmp(recorded_home, search->given->dir) == 0) {
		memcpy(uuid, search->list.header.uuid, sizeof(uuid));
	} else {
		search->list.count = 0;
		rc = make_random(uuid, sizeof(uuid));
	}
	search->next.header = cs_header_make(CS_MAGIC_DRIVE_LIST, uuid);
	search->next.count = 0;
	return rc;
}

/* Lists the recorded drives first, in their old order, and then the given drives that are new. */
static int build_next_list(struct cs_drive_search *search, bool keep_absent)
{
	const struct cs_cache *given = search->given;
	int rc = start_next_list(search);

	for (unsigned i = 0; rc == 0 && i < search->list.count; i++) {
		const struct cs_disk_drive *drive = &search->list.drives[i];
		const char *found_at = search->dirs[i];

		if (keep_absent || (found_at && is_prepared(found_at)))
			rc = add_drive(search, drive->id, found_at ? found_at : drive->path);
	}
	for (unsigned i = 0; rc == 0 && i < given->drive_count; i++) {
		const char *dir = given->drives[i];

		if (!cs_drive_search_found(search, dir) && is_prepared(dir))
			rc = add_drive(search, 0, dir);
	}
	return rc;
}

/* Lets others read a copy, if its drive has been opened to a group since the copy was written. */
static int update_copy_mode(const char *path)
{
	const int fd = cs_open(path, O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	rc = cs_permissions_like_parent(fd, path);
	close(fd);
	return rc;
}

/* Writes the next list to one of its drives, unless that drive already has the same. */
static int write_copy(struct cs_drive_search *search, unsigned drive)
{
	struct cs_disk_drive_list *next = &search->next;
	const char *dir = next->drives[drive].path;
	const size_t size = cs_drive_list_size(next);
	char path[CS_PATH_MAX];

	cs_drive_list_path(path, dir);
	next->self = drive;
	next->checksum = cs_drive_list_checksum(next);
	if (cs_drive_list_read(&search->copy, dir) == 0 && memcmp(&search->copy, next, size) == 0)
		return update_copy_mode(path);
	return cs_install(path, next, size, size, 0);
}

static bool is_away(const struct cs_drive_search *search, uint64_t id)
{
	const int number = cs_drive_list_find(&search->list, id);

	return number >= 0 && !search->dirs[number];
}

static int write_next_list(struct cs_drive_search *search)
{
	char path[CS_PATH_MAX];

	/* A cache of one drive has no list. */
	if (search->next.count <= 1)
		return cs_remove(cs_drive_list_path(path, search->given->dir));
	/*
	 * A failure on another drive than the home is ignored. It only means that the drive will
	 * not be found unless the user names it.
	 */
	for (unsigned i = 1; i < search->next.count; i++) {
		const struct cs_disk_drive *drive = &search->next.drives[i];

		if (!is_away(search, drive->id) && is_prepared(drive->path))
			write_copy(search, i);
	}
	/* The home comes last, so after a crash it never lists a drive that has no copy yet. */
	return write_copy(search, 0);
}

static int rewrite_list_locked(const struct cs_cache *cache, bool keep_absent)
{
	struct cs_drive_search *search = cs_drive_search_open(cache);
	int rc = 0;

	if (!search)
		return -ENOMEM;
	/*
	 * If every copy is damaged, the cache may have more drives than were given. The damaged
	 * copy is the only sign of that, so it stays until the user asks to forget the absent
	 * drives.
	 */
	if (search->damaged && keep_absent)
		goto out;
	rc = build_next_list(search, keep_absent);
	if (rc == 0)
		rc = write_next_list(search);
out:
	cs_drive_search_close(search);
	return rc;
}

static int rewrite_list(const struct cs_cache *cache, bool keep_absent)
{
	const int lock = cs_open_locked(cache->dir, O_RDONLY, LOCK_EX);
	int rc;

	if (lock < 0)
		return lock;
	rc = rewrite_list_locked(cache, keep_absent);
	close(lock);
	return rc;
}

int cs_drive_list_update(const struct cs_cache *cache)
{
	return cache->drive_count > 1 ? rewrite_list(cache, true) : 0;
}

int cs_drive_list_forget_absent(const struct cs_cache *cache)
{
	return rewrite_list(cache, false);
}

int cs_drive_list_check(char path[CS_PATH_MAX], const char *dir)
{
	struct cs_disk_drive_list copy;
	const int rc = cs_drive_list_read(&copy, dir);

	cs_drive_list_path(path, dir);
	return rc == -EBADMSG || rc == -EPROTO ? rc : 0;
}
