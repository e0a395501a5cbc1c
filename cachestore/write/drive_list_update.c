/*
 * Writes the drive list. Under a lock on the home, it searches for the recorded drives, draws up
 * the next list from what it found, and writes a copy of that to each drive.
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

/* Adds a drive to the next roster. With an id of 0 it is a new one. */
static int enrol(struct cs_drive_search *search, uint64_t id, const char *dir)
{
	struct cs_disk_drive_list *next = &search->next;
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
static int begin_next(struct cs_drive_search *search)
{
	uint8_t uuid[sizeof(search->list.header.uuid)];
	int rc = 0;

	if (search->dirs[0] && strcmp(search->dirs[0], search->given->dir) == 0) {
		memcpy(uuid, search->list.header.uuid, sizeof(uuid));
	} else {
		search->list.count = 0;
		rc = make_random(uuid, sizeof(uuid));
	}
	search->next.header = cs_header_make(CS_MAGIC_DRIVE_LIST, uuid);
	search->next.count = 0;
	return rc;
}

static int draw_up_next(struct cs_drive_search *search, bool keeps_absent)
{
	const struct cs_cache *given = search->given;
	int rc = begin_next(search);

	for (unsigned i = 0; rc == 0 && i < search->list.count; i++) {
		const struct cs_disk_drive *drive = &search->list.drives[i];

		if (keeps_absent || (search->dirs[i] && is_prepared(search->dirs[i])))
			rc = enrol(search, drive->id, search->dirs[i] ?: drive->path);
	}
	for (unsigned i = 0; rc == 0 && i < given->drive_count; i++)
		if (!cs_drive_search_found(search, given->drives[i]) &&
		    is_prepared(given->drives[i]))
			rc = enrol(search, 0, given->drives[i]);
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
		return share_copy(path);
	return cs_install(path, next, size, size, 0);
}

static bool is_away(const struct cs_drive_search *search, uint64_t id)
{
	const int place = cs_drive_list_find(&search->list, id);

	return place >= 0 && !search->dirs[place];
}

/*
 * The home comes last, so that a crash leaves it listing no drive that has yet to hear of it. A
 * further drive that cannot be written is found only when it is named, and holds nothing up.
 */
static int write_next(struct cs_drive_search *search)
{
	char path[CS_PATH_MAX];

	if (search->next.count <= 1)
		return cs_remove(cs_drive_list_path(path, search->given->dir));
	for (unsigned i = 1; i < search->next.count; i++)
		if (!is_away(search, search->next.drives[i].id) &&
		    is_prepared(search->next.drives[i].path))
			write_copy(search, i);
	return write_copy(search, 0);
}

static int record(const struct cs_cache *cache, bool keeps_absent)
{
	const int lock = cs_open_locked(cache->dir, O_RDONLY, LOCK_EX);
	struct cs_drive_search *search = lock < 0 ? NULL : cs_drive_search_open(cache);
	int rc = lock < 0 ? lock : -ENOMEM;

	if (search) {
		/*
		 * The given drives may not be all, and the damaged copy is the only
		 * sign of that.
		 */
		if (search->damaged && keeps_absent)
			rc = 0;
		else
			rc = draw_up_next(search, keeps_absent) ?: write_next(search);
		cs_drive_search_close(search);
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
	const int rc = cs_drive_list_read(&copy, dir);

	cs_drive_list_path(path, dir);
	return rc == -EBADMSG || rc == -EPROTO ? rc : 0;
}
