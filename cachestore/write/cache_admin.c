/*
 * Creates, checks and changes a cache as a whole. Running readers have the `cache` file mapped, so
 * each change to it goes through a shared mapping too, and they see it at once.
 */
#include "cachestore/write/cache_admin.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/util/fs.h"

/* This bit of the stored size limit makes its parity even, so that a flipped bit is noticed. */
#define LIMIT_PARITY_BIT (UINT64_C(1) << 63)

static int stop_at_first(const char *name, void *unused)
{
	(void)name;
	(void)unused;
	return 1;
}

/* Returns whether a directory has datasets, but none of the files that only a home has. */
static bool is_secondary_drive(const char *dir)
{
	if (cs_cache_each(dir, stop_at_first, NULL) <= 0)
		return false;
	return !cs_cache_dir_has(dir, CS_DIR_WRITE_LOCKS) && !cs_cache_is_home(dir);
}

bool cs_cache_lacks_home(const struct cs_cache *cache)
{
	if (cache->home_is_away)
		return true;
	/* Without a drive list, the sign of a missing home is that every drive is secondary. */
	for (unsigned i = 0; i < cache->drive_count; i++)
		if (!is_secondary_drive(cache->drives[i]))
			return false;
	return true;
}

/* Checks that the `cache` file is valid, and can be mapped with that protection. */
static int check_cache_file(const char *cache, int prot)
{
	struct cs_disk_cache *file;
	const int rc = cs_cache_map_file(&file, cache, prot);

	if (rc == 0)
		munmap(file, sizeof(*file));
	return rc;
}

int cs_cache_check(const char *cache)
{
	return check_cache_file(cache, PROT_READ);
}

static int create_home_dirs(const char *cache)
{
	static const char *const dirs[] = { "", CS_DIR_DATASETS, CS_DIR_STAGING,
					    CS_DIR_WRITE_LOCKS };
	char path[CS_PATH_MAX];
	int rc = cs_mkdir_parents(cache);

	for (size_t i = 0; rc == 0 && i < sizeof(dirs) / sizeof(*dirs); i++)
		rc = cs_mkdir(cs_path(path, "%s/%s", cache, dirs[i]));
	return rc;
}

static int install_cache_file(const char *cache, unsigned rename_flags)
{
	const struct cs_disk_cache file = { .header = cs_header_make(CS_MAGIC_CACHE, NULL) };
	char path[CS_PATH_MAX];
	int rc;

	cs_path(path, "%s/" CS_FILE_CACHE, cache);
	rc = cs_install(path, &file, sizeof(file), sizeof(file), rename_flags);
	/* Another process has created the file first, and readers may have mapped that one. */
	return rc == -EEXIST ? 0 : rc;
}

int cs_cache_prepare(const char *cache)
{
	const int checked = check_cache_file(cache, PROT_READ | PROT_WRITE);
	const bool is_missing = checked == -ENOENT;
	const bool is_damaged = checked == -EBADMSG;
	int rc;

	if (checked != 0 && !is_missing && !is_damaged)
		return checked;
	/* If the directory has never been a cache, the file is someone else's, and must be kept. */
	if (is_damaged && !cs_cache_dir_has(cache, CS_DIR_WRITE_LOCKS))
		return -EEXIST;

	/* The file comes last, so that a cache which has it also has its directories. */
	rc = create_home_dirs(cache);
	if (rc < 0 || checked == 0)
		return rc;
	return install_cache_file(cache, is_missing ? RENAME_NOREPLACE : 0);
}

int cs_cache_prepare_drive(const char *dir)
{
	char datasets[CS_PATH_MAX];
	int rc;

	cs_path(datasets, "%s/" CS_DIR_DATASETS, dir);
	rc = cs_mkdir_parents(dir);
	if (rc == 0)
		rc = cs_mkdir(dir);
	if (rc == 0)
		rc = cs_mkdir(datasets);
	if (rc == 0 && access(datasets, W_OK) != 0)
		rc = -errno;
	return rc;
}

/* The file stores the limit plus one, so that 0 can mean that there is no limit. */
static uint64_t encode_limit(int64_t bytes)
{
	uint64_t stored = bytes < CS_UNLIMITED ? bytes + 1 : 0;

	if (__builtin_parityll(stored))
		stored |= LIMIT_PARITY_BIT;
	return stored;
}

static int64_t decode_limit(uint64_t stored)
{
	const int64_t plus_one = (int64_t)(stored & ~LIMIT_PARITY_BIT);

	if (plus_one == 0 || plus_one > CS_UNLIMITED)
		return CS_UNLIMITED;
	return plus_one - 1;
}

int64_t cs_cache_limit(const char *cache)
{
	struct cs_disk_cache *file;
	int64_t limit;

	if (cs_cache_map_file(&file, cache, PROT_READ) != 0)
		return CS_UNLIMITED;
	limit = decode_limit(file->size_limit);
	munmap(file, sizeof(*file));
	return limit;
}

int cs_cache_set_limit(const char *cache, int64_t bytes)
{
	struct cs_disk_cache *file;
	int rc = cs_cache_map_file(&file, cache, PROT_READ | PROT_WRITE);

	if (rc != 0)
		return rc;
	file->size_limit = encode_limit(bytes);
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
