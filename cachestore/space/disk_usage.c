#include "cachestore/space/disk_usage.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/run_dir.h"
#include "cachestore/write/cache_admin.h"

#define BLOCK_UNIT 512

struct cs_limits cs_limits_of(const struct cs_cache *cache, const struct cs_definition *definition)
{
	return (struct cs_limits){ cs_definition_size(definition, CS_KEY_MAX_SIZE),
				   cs_cache_limit(cache->dir), cs_min_free_of(definition) };
}

struct sum {
	const char *dir;
	uint64_t bytes;
};

static uint64_t space_of(const char *path);

static int add_child(const char *name, void *arg)
{
	struct sum *sum = arg;
	char path[CS_PATH_MAX];

	sum->bytes += space_of(cs_path(path, "%s/%s", sum->dir, name));
	return 0;
}

static uint64_t space_of(const char *path)
{
	struct sum sum = { path };
	struct stat st;

	if (lstat(path, &st) != 0)
		return 0;
	if (S_ISDIR(st.st_mode))
		cs_each_name(path, add_child, &sum);
	return sum.bytes + (uint64_t)st.st_blocks * BLOCK_UNIT;
}

static uint64_t space_on_drives(const struct cs_cache *cache, const char *name)
{
	static const char *const parts[] = { CS_DIR_DATASETS, CS_DIR_STAGING, CS_DIR_SPOOL,
					     CS_DIR_WRITE_LOCKS };
	char path[CS_PATH_MAX];
	uint64_t bytes = 0;

	for (unsigned drive = 0; drive < cache->drive_count; drive++)
		for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
			bytes += space_of(
				cs_path(path, "%s/%s/%s", cache->drives[drive], parts[i], name));
	return bytes;
}

uint64_t cs_disk_usage_of_dataset(const struct cs_cache *cache, const char *name)
{
	static const char *const suffixes[] = { CS_SUFFIX_DIRTY_SET, CS_SUFFIX_ACCESS_STATS };
	uint64_t bytes = space_on_drives(cache, name);
	char path[CS_PATH_MAX];

	for (size_t i = 0; i < sizeof(suffixes) / sizeof(*suffixes); i++)
		bytes += space_of(cs_run_path(path, cache->dir, name, suffixes[i]));
	return bytes;
}

/* The user may keep other things in the same directory. */
uint64_t cs_disk_usage_of_cache(const struct cs_cache *cache)
{
	struct sum sum = { cache->dir, space_on_drives(cache, "") };

	add_child(CS_FILE_CACHE, &sum);
	add_child(CS_DIR_RUN, &sum);
	for (unsigned drive = 0; drive < cache->drive_count; drive++) {
		sum.dir = cache->drives[drive];
		add_child(CS_FILE_DRIVE_LIST, &sum);
	}
	return sum.bytes;
}

static bool is_writable_dir(const char *path, struct stat *st)
{
	return stat(path, st) == 0 && S_ISDIR(st->st_mode) && access(path, W_OK) == 0;
}

static bool is_first_of_its_disk(const struct cs_cache *cache, unsigned drive)
{
	struct stat st, other;

	if (!is_writable_dir(cache->drives[drive], &st))
		return false;
	while (drive-- > 0)
		if (is_writable_dir(cache->drives[drive], &other) && other.st_dev == st.st_dev)
			return false;
	return true;
}

struct spare {
	int64_t sum, most;
};

static struct spare spare_of(const struct cs_cache *cache, struct cs_min_free min_free)
{
	struct spare spare = { 0, -CS_UNLIMITED };
	int64_t above = 0;

	if (min_free.bytes == 0 && min_free.percent == 0)
		return (struct spare){ CS_UNLIMITED, CS_UNLIMITED };
	for (unsigned drive = 0; drive < cache->drive_count; drive++) {
		if (!is_first_of_its_disk(cache, drive) ||
		    cs_min_free_headroom(cache->drives[drive], min_free, &above) < 0)
			continue;
		spare.sum += MAX(above, 0);
		spare.most = MAX(spare.most, above);
	}
	return spare;
}

int64_t cs_disk_free(const struct cs_cache *cache, struct cs_min_free min_free)
{
	const struct spare spare = spare_of(cache, min_free);

	return spare.sum > 0 ? spare.sum : spare.most;
}

int64_t cs_disk_free_in_one(const struct cs_cache *cache, struct cs_min_free min_free)
{
	return spare_of(cache, min_free).most;
}
