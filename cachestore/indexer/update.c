#include "cachestore/indexer/update.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/read/index_query.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/permissions.h"

static char *place_in(char path[CS_PATH_MAX], const struct cs_update *update, const char *dir)
{
	char name[CS_NAME_MAX];

	cs_cache_name_of(name, update->prefix);
	return cs_path(path, "%s/%s/%s", update->cache->dir, dir, name);
}

static int open_published(struct cs_update *update)
{
	char name[CS_NAME_MAX];
	int rc;

	cs_cache_name_of(name, update->prefix);
	rc = cs_dataset_read(&update->dataset, update->cache, name);
	if (rc == 0)
		rc = cs_index_open(&update->index, &update->dataset);
	if (rc == 0)
		rc = cs_index_verify(&update->index);
	if (rc == 0)
		rc = cs_pack_counter_check(&update->dataset);
	if (rc < 0)
		cs_index_close(&update->index);
	return rc;
}

static int prepare_dirs(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = cs_drives_prepare(dataset)
			 ?: cs_mkdir(cs_path(path, "%s/" CS_DIR_RETIRED, dataset->dir));

	if (rc < 0 || access(cs_path(path, "%s/" CS_FILE_USERS, dataset->dir), F_OK) == 0)
		return rc;
	return cs_install(path, "", 0, 0, 0);
}

static int stage(struct cs_update *update, bool replacing)
{
	char name[CS_NAME_MAX];
	int rc;

	cs_cache_name_of(name, update->prefix);
	rc = cs_dataset_init(&update->dataset, update->cache, name);
	if (rc < 0)
		return rc;
	update->staged = true;
	update->replacing = replacing;
	rc = cs_mkdir(update->dataset.dir);
	if (rc == 0)
		rc = cs_pack_counter_create(&update->dataset);
	return rc < 0 ? rc : prepare_dirs(&update->dataset);
}

int cs_update_open(struct cs_update *update, const struct cs_cache *cache, const char *prefix)
{
	char staging[CS_PATH_MAX];
	int rc;

	*update = (struct cs_update){ .cache = cache, .prefix = prefix };
	rc = cs_remove(place_in(staging, update, CS_DIR_STAGING));
	if (rc < 0)
		return rc;
	rc = open_published(update);
	/* Without its index or counter, a dataset cannot promise never to reuse a number. */
	if (rc == -ENOENT || rc == -EBADMSG)
		return stage(update, rc == -EBADMSG);
	return rc < 0 ? rc : prepare_dirs(&update->dataset);
}

int cs_update_start_afresh(struct cs_update *update)
{
	cs_index_close(&update->index);
	return stage(update, true);
}

void cs_update_close(struct cs_update *update)
{
	cs_index_close(&update->index);
	if (update->staged)
		cs_remove(update->dataset.dir);
	update->staged = false;
}

const struct cs_index *cs_update_index(const struct cs_update *update)
{
	return update->staged ? NULL : &update->index;
}

struct overlap_search {
	const struct cs_cache *cache;
	const char *prefix;
	char *other;
	struct cs_dataset dataset;
};

static int check_overlap(const char *name, void *arg)
{
	struct overlap_search *search = arg;

	if (!cs_cache_prefix_of(search->other, name)) {
		if (cs_dataset_read(&search->dataset, search->cache, name) < 0)
			return 0;
		snprintf(search->other, PATH_MAX, "%s",
			 cs_definition_get(&search->dataset.definition, CS_KEY_PREFIX, NULL));
	}
	/* A prefix is within itself both ways, and is no overlap. */
	return cs_path_within(search->prefix, search->other) !=
	       cs_path_within(search->other, search->prefix);
}

int cs_update_find_overlap(const struct cs_cache *cache, const char *prefix, char other[PATH_MAX])
{
	struct overlap_search search = { .cache = cache, .prefix = prefix };
	int rc;

	search.other = other;
	rc = cs_cache_each(cache->dir, check_overlap, &search);
	return rc == -ENOENT ? 0 : rc;
}

static int take_place(const struct cs_update *update, const char *path)
{
	/* An exchange leaves no moment in which readers would find no dataset. */
	int rc = cs_rename(update->dataset.dir, path, update->replacing ? RENAME_EXCHANGE : 0);

	if ((rc != -EINVAL && rc != -EXDEV) || !update->replacing)
		return rc;
	/* Not every file system can exchange, nor overlayfs a directory that came with the image.
	 */
	rc = cs_remove(path);
	return rc < 0 ? rc : cs_rename(update->dataset.dir, path, 0);
}

/* Moves the staged dataset into the cache. A lock on the directory makes the check hold. */
static int enter_cache(struct cs_update *update)
{
	char path[CS_PATH_MAX], other[PATH_MAX];
	int lock = cs_open_locked(cs_path(path, "%s/" CS_DIR_DATASETS, update->cache->dir),
				  O_RDONLY, LOCK_EX);
	int rc = lock < 0 ? lock : cs_update_find_overlap(update->cache, update->prefix, other);

	if (rc > 0)
		rc = -EADDRINUSE;
	if (rc == 0)
		rc = take_place(update, place_in(path, update, CS_DIR_DATASETS));
	if (lock >= 0)
		close(lock);
	if (rc < 0)
		return rc;
	rc = cs_remove(update->dataset.dir);
	cs_path(update->dataset.dir, "%s", path);
	update->staged = update->replacing = false;
	return rc;
}

/* The next index has another group's grants, which must never count for this one. */
static int end_sharing(struct cs_dataset *dataset)
{
	const int rc = cs_definition_replace(&dataset->definition, CS_KEY_SHARE, NULL);

	return rc ?: cs_permissions_apply(dataset) ?: cs_dataset_write(dataset);
}

int cs_update_publish(struct cs_update *update, struct cs_listing *listing,
		      const struct cs_definition *definition)
{
	const gid_t group = cs_shared_group(&update->dataset.definition);
	int announced, rc = 0;

	if (!update->staged && group != CS_NO_GROUP && group != cs_shared_group(definition))
		rc = end_sharing(&update->dataset);
	if (rc == 0 && listing)
		rc = cs_listing_publish(listing, cs_update_index(update));
	if (rc == 0 && !cs_definition_equal(definition, &update->dataset.definition)) {
		update->dataset.definition = *definition;
		rc = cs_dataset_write(&update->dataset);
	}
	if (rc == 0)
		rc = cs_permissions_apply(&update->dataset);
	if (rc == 0 && update->staged)
		rc = enter_cache(update);
	if (rc == 0 && listing) {
		cs_index_close(&update->index);
		rc = cs_index_open(&update->index, &update->dataset);
	}
	/* Always: this or an earlier update may have failed just after a rename. */
	announced = cs_cache_announce(update->cache->dir);
	return rc < 0 ? rc : announced;
}
