/*
 * Makes, checks and changes a cache as a whole. Each change to the cache's own file goes through a
 * shared mapping, so that running readers see it at once.
 */
#include "cachestore/write/cache_admin.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/util/fs.h"

static int stop_at_first(const char *name, void *unused)
{
	(void)name, (void)unused;
	return 1;
}

bool cs_cache_lacks_home(const struct cs_cache *cache)
{
	if (cache->home_is_away)
		return true;
	/* Without a roster, it shows in that every drive is there, and each is a further one. */
	for (unsigned i = 0; i < cache->drive_count; i++) {
		const char *dir = cache->drives[i];

		if (cs_cache_each(dir, stop_at_first, NULL) <= 0 ||
		    cs_cache_dir_has(dir, CS_DIR_WRITE_LOCKS) || cs_cache_is_home(dir))
			return false;
	}
	return true;
}

int cs_cache_check(const char *cache)
{
	struct cs_disk_cache *file;
	int rc = cs_cache_map_file(&file, cache, PROT_READ);

	if (rc == 0)
		munmap(file, sizeof(*file));
	return rc;
}

int cs_cache_prepare(const char *cache)
{
	static const char *const dirs[] = { "", CS_DIR_DATASETS, CS_DIR_STAGING,
					    CS_DIR_WRITE_LOCKS };
	struct cs_disk_cache *old, fresh = { .header = cs_header_make(CS_MAGIC_CACHE, NULL) };
	int found = cs_cache_map_file(&old, cache, PROT_READ | PROT_WRITE);
	char path[CS_PATH_MAX];
	int rc;

	if (found == 0)
		munmap(old, sizeof(*old));
	else if (found != -ENOENT && found != -EBADMSG)
		return found;
	/* A stranger's file of the same name is not ours to replace. */
	if (found == -EBADMSG && !cs_cache_dir_has(cache, CS_DIR_WRITE_LOCKS))
		return -EEXIST;

	rc = cs_mkdir_parents(cache);
	for (size_t i = 0; rc == 0 && i < sizeof(dirs) / sizeof(*dirs); i++)
		rc = cs_mkdir(cs_path(path, "%s/%s", cache, dirs[i]));
	if (rc < 0 || found == 0)
		return rc;
	rc = cs_install(cs_path(path, "%s/" CS_FILE_CACHE, cache), &fresh, sizeof(fresh),
			sizeof(fresh), found == -ENOENT ? RENAME_NOREPLACE : 0);
	return rc == -EEXIST ? 0 : rc;
}

int cs_cache_prepare_drive(const char *dir)
{
	char path[CS_PATH_MAX];
	int rc = cs_mkdir_parents(dir) ?: cs_mkdir(dir);

	rc = rc ?: cs_mkdir(cs_path(path, "%s/" CS_DIR_DATASETS, dir));
	return rc < 0 || access(path, W_OK) == 0 ? rc : -errno;
}

int64_t cs_cache_limit(const char *cache)
{
	struct cs_disk_cache *file;
	uint64_t limit;

	if (cs_cache_map_file(&file, cache, PROT_READ) != 0)
		return CS_UNLIMITED;
	limit = (file->size_limit & INT64_MAX) - 1;
	munmap(file, sizeof(*file));
	return limit < (uint64_t)CS_UNLIMITED ? (int64_t)limit : CS_UNLIMITED;
}

int cs_cache_set_limit(const char *cache, int64_t bytes)
{
	struct cs_disk_cache *file;
	const uint64_t limit = bytes < CS_UNLIMITED ? bytes + 1 : 0;
	int rc = cs_cache_map_file(&file, cache, PROT_READ | PROT_WRITE);

	if (rc != 0)
		return rc;
	file->size_limit = limit | (uint64_t)__builtin_parityll(limit) << 63;
	if (msync(file, sizeof(*file), MS_SYNC) != 0)
		rc = -errno;
	munmap(file, sizeof(*file));
	return rc;
}

int cs_cache_announce(const char *cache)
{
	struct cs_disk_cache *file;
	int rc = cs_cache_map_file(&file, cache, PROT_READ | PROT_WRITE);

	if (rc != 0)
		return rc;
	atomic_fetch_add(&file->changes, 1);
	munmap(file, sizeof(*file));
	return 0;
}
