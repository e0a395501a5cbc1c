#include "tools/dataset/locate.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cachestore/indexer/update.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/drive_list_update.h"
#include "cachestore/write/write_lock.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

/* Each drive's files would seem to the other's fills to be of no use. */
static bool may_join(const struct cs_cache *cache, const char *dir)
{
	for (unsigned i = 0; i < cache->drive_count; i++) {
		const char *other = cache->drives[i];

		if (cs_path_within(dir, other) != cs_path_within(other, dir))
			report("cannot use both '%s' and '%s' as drives: one is inside the other",
			       other, dir);
		else if (strcmp(dir, other) != 0 && cs_cache_is_home(dir) &&
			 cs_cache_is_home(other))
			report("cannot use both '%s' and '%s' as drives: each is a cache of its own (delete one)",
			       other, dir);
		else
			continue;
		return false;
	}
	return true;
}

static bool add_drive(struct cs_cache *cache, const char *text, size_t length)
{
	char given[PATH_MAX], dir[PATH_MAX];
	int rc;

	snprintf(given, sizeof(given), "%.*s", (int)length, text);
	if (report_failed(length < sizeof(given) ? path_canonical(dir, given) : -ENAMETOOLONG,
			  "find the cache", given) ||
	    !may_join(cache, dir))
		return false;
	rc = strstr(dir, CS_DRIVE_SEPARATOR) ? -EINVAL : cs_cache_add_drive(cache, dir);
	if (rc == -E2BIG)
		report("cannot use more than %d drives for one cache", CS_DRIVES_MAX);
	else if (rc < 0)
		report("cannot use '%s' as a cache: its path must have no colon, and fewer than %d bytes",
		       dir, CS_CACHE_PATH_MAX);
	return rc == 0;
}

bool locate_drives(struct cs_cache *out, const char *list)
{
	char usual[CS_CACHE_PATH_MAX];
	const char *rest = list ?: usual;

	out->drive_count = 0;
	if (!list && cs_cache_default(usual) < 0) {
		report("the default cache '%s' belongs to another user (name your own with --cache or LARDER_CACHE)",
		       usual);
		return false;
	}
	for (size_t length; *(rest += strspn(rest, CS_DRIVE_SEPARATOR)); rest += length)
		if (!add_drive(out, rest, length = strcspn(rest, CS_DRIVE_SEPARATOR)))
			return false;
	if (out->drive_count == 0)
		report("cannot use '%s' as a cache: it names no directory", list);
	cs_cache_find_home(out);
	return out->drive_count > 0;
}

static void report_away(const char *dir, void *unused)
{
	(void)unused;
	report("the drive '%s' is not there, so its files are misses (" LOCATE_AWAY_REMEDY ")",
	       dir);
}

bool locate_cache(struct cs_cache *out, const char *list)
{
	static bool reported;

	if (!locate_drives(out, list))
		return false;
	if (!out->may_lack_drives || reported)
		return true;
	reported = true;
	if (cs_drive_list_each_away(out, report_away, NULL) == -EBADMSG)
		report("the record of the drives of '%s' is damaged (give all of them to 'larder gc --forget-drives')",
		       out->dir);
	return true;
}

/*
 * The drive that stands in would become a home of its own, and give up all the bytes
 * that it has.
 */
bool locate_may_write(const struct cs_cache *cache)
{
	if (!cs_cache_lacks_home(cache))
		return true;
	report("cannot write to the cache '%s' without the drive that is its home (" LOCATE_AWAY_REMEDY
	       ")",
	       cache->dir);
	return false;
}

static int stop_at_first(const char *name, void *unused)
{
	(void)name, (void)unused;
	return 1;
}

bool locate_is_denied(const struct cs_cache *cache)
{
	return access(cache->dir, X_OK) != 0 && errno == EACCES;
}

bool locate_existing(const struct cs_cache *cache)
{
	if (locate_is_denied(cache)) {
		report("cannot read the cache '%s': Permission denied (" LOCATE_DENIED_REMEDY ")",
		       cache->dir);
		return false;
	}
	if (cs_cache_is_home(cache->dir) || cs_cache_each(cache->dir, stop_at_first, NULL) > 0)
		return true;
	report("there is no cache at '%s' (name it with --cache or LARDER_CACHE, or run 'larder fill')",
	       cache->dir);
	return false;
}

struct holder_search {
	const struct cs_cache *cache;
	const char *path;
};

static int stop_at_holder(const char *name, void *arg)
{
	const struct holder_search *search = arg;
	char prefix[PATH_MAX];

	return locate_prefix_of(prefix, search->cache, name) &&
	       cs_path_within(search->path, prefix);
}

bool locate_path(char out[PATH_MAX], const struct cs_cache *cache, const char *operand)
{
	char cwd[PATH_MAX] = "/";

	/*
	 * A prefix is canonical, so a path that spells one needs no look at a source
	 * that may hang.
	 */
	if (*operand && !strstr(operand, "..") && (*operand == '/' || getcwd(cwd, sizeof(cwd))) &&
	    path_follow_text(out, cwd, operand) == 0 &&
	    cs_cache_each(cache->dir, stop_at_holder, &(struct holder_search){ cache, out }) > 0)
		return true;
	return !report_failed(path_canonical(out, operand), "resolve", operand);
}

/* Returns as cs_dataset_read(), and has reported -ENOENT. */
static int find_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
			const char *operand)
{
	struct cs_dataset dataset;
	char other[PATH_MAX];
	int rc;

	if (!locate_path(prefix, cache, operand))
		return -ENOENT;
	cs_cache_name_of(name, prefix);
	rc = cs_dataset_read(&dataset, cache, name);
	if (rc == -ENOENT && cs_update_find_overlap(cache, prefix, other) > 0)
		report("there is no dataset at '%s' in the cache '%s' (there is one at '%s')",
		       prefix, cache->dir, other);
	else if (rc == -ENOENT)
		report("there is no dataset at '%s' in the cache '%s' ('larder status' lists them)",
		       prefix, cache->dir);
	return rc;
}

bool locate_any_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
			const char *operand)
{
	return find_dataset(name, prefix, cache, operand) != -ENOENT;
}

bool locate_dataset(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
		    const char *operand)
{
	const int rc = find_dataset(name, prefix, cache, operand);

	return rc == -EBADMSG || (rc != -ENOENT && !report_failed(rc, "open the dataset", prefix));
}

bool locate_prefix_of(char prefix[PATH_MAX], const struct cs_cache *cache, const char *name)
{
	struct cs_dataset dataset;
	const int rc = cs_dataset_read(&dataset, cache, name);

	if (rc == 0 || cs_dataset_read_copy(&dataset, cache, name) == 0)
		stpcpy(prefix, cs_definition_get(&dataset.definition, CS_KEY_PREFIX, NULL));
	else if (!cs_cache_prefix_of(prefix, name))
		stpcpy(prefix, name);
	return rc != -ENOENT && rc != -ENOTDIR && rc != -EACCES;
}

int locate_write_lock(const struct cs_cache *cache, const char *name, const char *prefix)
{
	int lease;

	if (!locate_may_write(cache))
		return -ENODEV;
	/* With the home lost, the drive that stands in for it has no leases yet. */
	lease = cs_cache_is_home(cache->dir) ? 0 : cs_cache_prepare(cache->dir);
	if (lease == 0)
		lease = cs_write_lock_try(cache->dir, name);
	if (lease == -EWOULDBLOCK) {
		report("waiting for a fill of '%s'", prefix);
		lease = cs_write_lock_wait(cache->dir, name, 0);
	}
	report_failed(lease, "write to the cache", cache->dir);
	return lease;
}

int locate_and_lease(char name[CS_NAME_MAX], char prefix[PATH_MAX], const struct cs_cache *cache,
		     const char *operand)
{
	return locate_dataset(name, prefix, cache, operand) ? locate_write_lock(cache, name, prefix)
							    : -ENOENT;
}
