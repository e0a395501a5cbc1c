#include "cachestore/host/read/drive_list.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

static_assert(CS_DRIVE_LIST_DRIVES == CS_DRIVES_MAX && CS_DRIVE_LIST_PATH == CS_CACHE_PATH_MAX,
	      "a roster holds any cache");

char *cs_drive_list_path(char path[CS_PATH_MAX], const char *dir)
{
	return cs_path(path, "%s/" CS_FILE_DRIVE_LIST, dir);
}

size_t cs_drive_list_size(const struct cs_disk_drive_list *list)
{
	return offsetof(struct cs_disk_drive_list, drives) + list->count * sizeof(*list->drives);
}

uint64_t cs_drive_list_checksum(const struct cs_disk_drive_list *list)
{
	const uint64_t seed = cs_hash(&list->header, sizeof(list->header), 0);

	return cs_hash(&list->self,
		       cs_drive_list_size(list) - offsetof(struct cs_disk_drive_list, self), seed);
}

static int read_file(struct cs_disk_drive_list *list, int fd)
{
	int rc = cs_read_at(fd, list, offsetof(struct cs_disk_drive_list, drives), 0)
			 ?: cs_header_check(&list->header, CS_MAGIC_DRIVE_LIST, NULL);

	if (rc < 0)
		return rc;
	if (list->count > CS_DRIVES_MAX || list->self >= list->count)
		return -EBADMSG;
	rc = cs_read_at(fd, list->drives, list->count * sizeof(*list->drives),
			offsetof(struct cs_disk_drive_list, drives));
	for (unsigned i = 0; rc == 0 && i < list->count; i++)
		if (!memchr(list->drives[i].path, '\0', CS_DRIVE_LIST_PATH))
			rc = -EBADMSG;
	return rc == 0 && list->checksum != cs_drive_list_checksum(list) ? -EBADMSG : rc;
}

int cs_drive_list_read(struct cs_disk_drive_list *list, const char *dir)
{
	char path[CS_PATH_MAX];
	const int fd = cs_open(cs_drive_list_path(path, dir), O_RDONLY);
	const int rc = fd < 0 ? fd : read_file(list, fd);

	if (fd >= 0)
		SYS(close, fd);
	if (rc != 0)
		list->count = 0;
	return rc;
}

/* The id of the drive in `dir`, or 0 if that is no drive of this cache. */
static uint64_t id_in(struct cs_drive_search *search, const char *dir)
{
	const struct cs_disk_drive_list *copy = &search->copy;

	if (cs_drive_list_read(&search->copy, dir) != 0 ||
	    cs_header_check(&copy->header, CS_MAGIC_DRIVE_LIST, search->list.header.uuid) != 0)
		return 0;
	return copy->drives[copy->self].id;
}

int cs_drive_list_find(const struct cs_disk_drive_list *list, uint64_t id)
{
	for (unsigned i = 0; i < list->count; i++)
		if (list->drives[i].id == id)
			return (int)i;
	return -1;
}

bool cs_drive_search_found(const struct cs_drive_search *search, const char *dir)
{
	for (unsigned i = 0; i < search->list.count; i++)
		if (search->dirs[i] && strcmp(search->dirs[i], dir) == 0)
			return true;
	return false;
}

static bool is_given(const struct cs_drive_search *search, const char *dir)
{
	for (unsigned i = 0; i < search->given->drive_count; i++)
		if (strcmp(search->given->drives[i], dir) == 0)
			return true;
	return false;
}

static bool has_home(const struct cs_drive_search *search)
{
	for (unsigned i = 0; i < search->given->drive_count; i++)
		if (cs_cache_is_home(search->given->drives[i]))
			return true;
	for (unsigned i = 0; i < search->list.count; i++)
		if (search->dirs[i] && cs_cache_is_home(search->dirs[i]))
			return true;
	return false;
}

static bool is_same_dir(const char *a, const char *b)
{
	struct stat x, y;

	return sys_stat(AT_FDCWD, a, &x, 0) == 0 && sys_stat(AT_FDCWD, b, &y, 0) == 0 &&
	       x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Whether a drive with that roster already has another directory for one of those that we have. */
static bool belongs_with_others(struct cs_drive_search *search,
				const struct cs_disk_drive_list *theirs)
{
	for (unsigned i = 0; i < search->list.count; i++) {
		const uint64_t id = search->list.drives[i].id;
		const int place = search->dirs[i] ? cs_drive_list_find(theirs, id) : -1;
		const char *dir = place < 0 ? NULL : theirs->drives[place].path;

		if (dir && !is_same_dir(dir, search->dirs[i]) && id_in(search, dir) == id)
			return true;
	}
	return false;
}

/*
 * Two homes must never share a drive, since each would remove the other's packs. There are two once
 * a drive has taken the place of a home that then came back, or once `cp` has copied a home.
 */
static bool is_at_recorded_path(struct cs_drive_search *search, const struct cs_disk_drive *drive)
{
	if (id_in(search, drive->path) != drive->id)
		return false;
	if (cs_cache_is_home(drive->path) && has_home(search))
		return false;
	search->next = search->copy;
	return !belongs_with_others(search, &search->next);
}

static void find_drives(struct cs_drive_search *search)
{
	const struct cs_disk_drive_list *list = &search->list;

	memset(search->dirs, 0, sizeof(search->dirs));
	for (unsigned i = 0; i < search->given->drive_count; i++) {
		const char *dir = search->given->drives[i];
		const int place = cs_drive_list_find(list, id_in(search, dir));

		if (place >= 0 && !search->dirs[place])
			search->dirs[place] = dir;
	}
	for (unsigned i = 0; i < list->count; i++) {
		const struct cs_disk_drive *drive = &list->drives[i];

		if (!search->dirs[i] && !cs_drive_search_found(search, drive->path) &&
		    (is_given(search, drive->path) || is_at_recorded_path(search, drive)))
			search->dirs[i] = drive->path;
	}
}

/* A home that has no copy is a cache of its own, whatever its further drives once belonged to. */
static void read_first_sound_copy(struct cs_drive_search *search)
{
	const struct cs_cache *given = search->given;

	for (unsigned i = 0; i < given->drive_count; i++) {
		const int rc = cs_cache_is_home(given->drives[i])
				       ? cs_drive_list_read(&search->list, given->drives[i])
				       : -EAGAIN;

		if (rc == 0 || rc == -ENOENT)
			return;
		search->damaged |= rc == -EBADMSG || rc == -EPROTO;
	}
	for (unsigned i = 0; i < given->drive_count && search->list.count == 0; i++)
		search->damaged |= cs_drive_list_read(&search->list, given->drives[i]) == -EBADMSG;
	search->damaged &= search->list.count == 0;
}

struct cs_drive_search *cs_drive_search_open(const struct cs_cache *given)
{
	struct cs_drive_search *search = sys_allocate(sizeof(*search));

	if (!search)
		return NULL;
	search->given = given;
	read_first_sound_copy(search);
	if (search->list.count == 0)
		return search;
	find_drives(search);
	/* A further drive's copy is out of date if the drive was away or read-only at a change. */
	if (search->list.self != 0 && search->dirs[0] &&
	    id_in(search, search->dirs[0]) == search->list.drives[0].id) {
		search->list = search->copy;
		find_drives(search);
	}
	return search;
}

void cs_drive_search_close(struct cs_drive_search *search)
{
	SYS(munmap, search, sizeof(*search));
}

/* False if the given drives and the ones that were found are too many together. */
static bool arrange(struct cs_drive_search *search)
{
	int rc = 0;

	for (unsigned i = 0; rc == 0 && i < search->list.count; i++)
		if (search->dirs[i])
			rc = cs_cache_add_drive(&search->arranged, search->dirs[i]);
	for (unsigned i = 0; rc == 0 && i < search->given->drive_count; i++)
		rc = cs_cache_add_drive(&search->arranged, search->given->drives[i]);
	return rc == 0;
}

static bool is_any_away(const struct cs_drive_search *search)
{
	for (unsigned i = 0; i < search->list.count; i++)
		if (!search->dirs[i])
			return true;
	return search->damaged;
}

void cs_drive_list_apply(struct cs_cache *cache)
{
	char path[CS_PATH_MAX];
	struct cs_drive_search *search;
	bool arranged;

	cache->may_lack_drives = cache->home_is_away = false;
	if (cache->drive_count == 0 ||
	    (cache->drive_count == 1 &&
	     sys_access(cs_drive_list_path(path, cache->dir), F_OK) != 0))
		return;
	search = cs_drive_search_open(cache);
	arranged = search && arrange(search);
	cache->may_lack_drives = !arranged || is_any_away(search);
	if (!search)
		return;
	cache->home_is_away = (search->list.count > 0 || search->damaged) && !search->dirs[0] &&
			      !has_home(search);
	if (arranged) {
		cache->drive_count = search->arranged.drive_count;
		memcpy(cache->drives, search->arranged.drives,
		       cache->drive_count * sizeof(*cache->drives));
	}
	cs_drive_search_close(search);
}
