/*
 * Opens or stages a dataset for a fill, and publishes its new index and definition.
 *
 * A dataset that exists is changed where it is, by replacing one file at a time. A staged dataset
 * is written in the same way, and then its whole directory is renamed into `datasets`.
 */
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
#include "cachestore/indexer/publish.h"
#include "cachestore/read/index_query.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/mirror.h"
#include "cachestore/write/pack_files.h"
#include "cachestore/write/permissions.h"
#include "cachestore/write/retired.h"

/* Returns the path that the dataset has in `dir`, which is CS_DIR_STAGING or CS_DIR_DATASETS. */
static char *dataset_path(char path[CS_PATH_MAX], const struct cs_update *update, const char *dir)
{
	char name[CS_NAME_MAX];

	cs_cache_name_of(name, update->prefix);
	return cs_path(path, "%s/%s/%s", update->cache->dir, dir, name);
}

/* Opens the published dataset, and checks the files without which it cannot be updated. */
static int open_published(struct cs_update *update, bool verifies)
{
	char name[CS_NAME_MAX];
	int rc;

	cs_cache_name_of(name, update->prefix);
	rc = cs_dataset_read(&update->dataset, update->cache, name);
	if (rc == 0)
		rc = cs_index_open(&update->index, &update->dataset);
	/* Version 1 is not checked as it is read, and its conversion must not bless any damage. */
	if (rc == 0 && (verifies || update->index.version == CS_VERSION_1))
		rc = cs_index_verify(&update->index);
	if (rc == 0)
		rc = cs_pack_counter_check(&update->dataset);
	if (rc < 0)
		cs_index_close(&update->index);
	return rc;
}

/* Creates whichever of the dataset's directories are missing, and its empty `users` file. */
static int prepare_dirs(const struct cs_dataset *dataset)
{
	char path[CS_PATH_MAX];
	int rc = cs_drives_prepare(dataset);

	if (rc == 0)
		rc = cs_mkdir(cs_path(path, "%s/" CS_DIR_RETIRED, dataset->dir));
	if (rc < 0)
		return rc;
	/* An existing `users` file must not be replaced, because running jobs hold locks on it. */
	cs_path(path, "%s/" CS_FILE_USERS, dataset->dir);
	if (access(path, F_OK) == 0)
		return 0;
	return cs_install(path, "", 0, 0, 0);
}

static int stage_dataset(struct cs_update *update, bool replacing)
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
	if (rc == 0)
		rc = prepare_dirs(&update->dataset);
	return rc;
}

static int open_update(struct cs_update *update, const struct cs_cache *cache, const char *prefix,
		       bool verifies)
{
	char staging[CS_PATH_MAX];
	int rc;

	*update = (struct cs_update){ .cache = cache, .prefix = prefix };
	rc = cs_remove(dataset_path(staging, update, CS_DIR_STAGING));
	if (rc < 0)
		return rc;
	rc = open_published(update, verifies);
	if (rc == -ENOENT)
		return stage_dataset(update, false);
	/*
	 * Without its index and its pack counter, a dataset cannot tell which ids and pack numbers
	 * it has used. It must never reuse one, so it starts again under a new UUID.
	 */
	if (rc == -EBADMSG)
		return stage_dataset(update, true);
	if (rc < 0)
		return rc;
	return prepare_dirs(&update->dataset);
}

int cs_update_open(struct cs_update *update, const struct cs_cache *cache, const char *prefix)
{
	return open_update(update, cache, prefix, true);
}

int cs_update_open_unverified(struct cs_update *update, const struct cs_cache *cache,
			      const char *prefix)
{
	return open_update(update, cache, prefix, false);
}

int cs_update_start_afresh(struct cs_update *update)
{
	cs_index_close(&update->index);
	return stage_dataset(update, true);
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
	char *other;		   /* the prefix of the dataset that is being checked */
	struct cs_dataset dataset; /* space in which to read that dataset */
};

/* Sets `other` to the prefix of the dataset with that name. Returns false if it cannot be read. */
static bool find_prefix(struct overlap_search *search, const char *name)
{
	if (cs_cache_prefix_of(search->other, name))
		return true;
	/* The name of a very long prefix is a hash, so only the definition has the prefix. */
	if (cs_dataset_read(&search->dataset, search->cache, name) < 0)
		return false;
	snprintf(search->other, PATH_MAX, "%s",
		 cs_definition_get(&search->dataset.definition, CS_KEY_PREFIX, NULL));
	return true;
}

static int stop_if_overlapping(const char *name, void *arg)
{
	struct overlap_search *search = arg;
	bool is_below, is_above;

	if (!find_prefix(search, name))
		return 0;
	is_below = cs_path_within(search->other, search->prefix);
	is_above = cs_path_within(search->prefix, search->other);
	/* If both are true, this is the dataset itself, which does not count. */
	return is_below != is_above ? 1 : 0;
}

int cs_update_find_overlap(const struct cs_cache *cache, const char *prefix, char other[PATH_MAX])
{
	struct overlap_search search = { .cache = cache, .prefix = prefix };
	int rc;

	search.other = other;
	rc = cs_cache_each(cache->dir, stop_if_overlapping, &search);
	return rc == -ENOENT ? 0 : rc;
}

/* Renames the staged dataset to `path`. The dataset that it replaces may end up in `staging`. */
static int move_staged(const struct cs_update *update, const char *path)
{
	const char *staged = update->dataset.dir;
	int rc;

	if (!update->replacing)
		return cs_rename(staged, path, 0);
	/* An exchange leaves no moment in which readers would find no dataset. */
	rc = cs_rename(staged, path, RENAME_EXCHANGE);
	if (rc != -EINVAL && rc != -EXDEV)
		return rc;
	/*
	 * Some file systems cannot exchange two names, and overlayfs cannot move a directory that
	 * came with the image. Then the old dataset has to be removed first.
	 */
	rc = cs_remove(path);
	if (rc < 0)
		return rc;
	return cs_rename(staged, path, 0);
}

/*
 * Moves the staged dataset to `path`, unless its prefix overlaps another's. Fills of different
 * datasets run at once, so a lock on `datasets` keeps them from adding one after the check.
 */
static int move_unless_overlapping(const struct cs_update *update, const char *path)
{
	char datasets[CS_PATH_MAX], other[PATH_MAX];
	int lock, rc;

	cs_path(datasets, "%s/" CS_DIR_DATASETS, update->cache->dir);
	lock = cs_open_locked(datasets, O_RDONLY, LOCK_EX);
	if (lock < 0)
		return lock;
	rc = cs_update_find_overlap(update->cache, update->prefix, other);
	if (rc > 0)
		rc = -EADDRINUSE;
	if (rc == 0)
		rc = move_staged(update, path);
	close(lock);
	return rc;
}

static int publish_staged(struct cs_update *update)
{
	char path[CS_PATH_MAX];
	int rc = move_unless_overlapping(update, dataset_path(path, update, CS_DIR_DATASETS));

	if (rc < 0)
		return rc;
	/* After an exchange, the staging directory holds the dataset that was replaced. */
	rc = cs_remove(update->dataset.dir);
	cs_path(update->dataset.dir, "%s", path);
	update->staged = false;
	update->replacing = false;
	return rc;
}

/* Returns whether `definition` takes a published dataset away from the group that has it. */
static bool drops_group(const struct cs_update *update, const struct cs_definition *definition)
{
	const gid_t group = cs_shared_group(&update->dataset.definition);

	return !update->staged && group != CS_NO_GROUP && group != cs_shared_group(definition);
}

/* Locks the dataset's group out, and then stores the definition without that group. */
static int end_sharing(struct cs_dataset *dataset)
{
	int rc = cs_definition_replace(&dataset->definition, CS_KEY_SHARE, NULL);

	if (rc == 0)
		rc = cs_permissions_apply(dataset);
	if (rc == 0)
		rc = cs_dataset_write(dataset);
	return rc;
}

/* Returns whether `definition` gives a published dataset to a group that does not have it. */
static bool adds_group(const struct cs_update *update, const struct cs_definition *definition)
{
	const gid_t group = cs_shared_group(definition);

	return !update->staged && group != CS_NO_GROUP &&
	       group != cs_shared_group(&update->dataset.definition);
}

static int reopen_index(struct cs_update *update)
{
	cs_index_close(&update->index);
	return cs_index_open(&update->index, &update->dataset);
}

static int publish_listing(struct cs_update *update, struct cs_listing *listing)
{
	int rc = cs_dataset_upgrade(&update->dataset);

	if (rc == 0)
		rc = cs_listing_publish(listing, cs_update_index(update));
	return rc < 0 ? rc : reopen_index(update);
}

/* An earlier version can still be served, so a full disk must not stop a fill that may free it. */
static int convert_if_room(struct cs_update *update)
{
	int rc = cs_dataset_upgrade(&update->dataset);

	if (rc == 0)
		rc = cs_publish_copy(&update->index, &update->dataset);
	if (rc < 0 && rc != -ENOSPC && rc != -EDQUOT)
		return rc;
	return reopen_index(update);
}

static int publish_index(struct cs_update *update, struct cs_listing *listing)
{
	if (listing)
		return publish_listing(update, listing);
	if (!update->staged && update->index.version != CS_VERSION)
		return convert_if_room(update);
	return cs_dataset_upgrade(&update->dataset);
}

static int close_pinned(struct cs_index *index, void *unused)
{
	(void)unused;
	cs_index_close(index);
	return 0;
}

/*
 * Removes the files that may have names which the index no longer has: a base, the mirror, and the
 * retired indexes that no job has pinned. A new group must not read what was excluded as a secret.
 */
static int forget_old_names(struct cs_update *update)
{
	int rc = cs_index_verify(&update->index);

	if (rc == 0 && cs_index_has_delta(&update->index)) {
		rc = cs_publish_copy(&update->index, &update->dataset);
		if (rc == 0)
			rc = reopen_index(update);
	}
	if (rc == 0)
		rc = cs_retired_sweep(&update->dataset, close_pinned, NULL);
	if (rc == 0)
		cs_mirror_remove(&update->dataset);
	return rc;
}

int cs_update_publish(struct cs_update *update, struct cs_listing *listing,
		      const struct cs_definition *definition)
{
	int rc = 0;
	int announce_rc;

	/*
	 * An index records what a group may read, but not which group. So the old group is locked
	 * out before the new index appears, and the new group is named and let in only after that.
	 * Wherever a crash comes, no group gets the rights that were meant for another.
	 */
	if (drops_group(update, definition))
		rc = end_sharing(&update->dataset);
	if (rc == 0)
		rc = publish_index(update, listing);
	if (rc == 0 && adds_group(update, definition))
		rc = forget_old_names(update);
	if (rc == 0 && !cs_definition_equal(definition, &update->dataset.definition)) {
		update->dataset.definition = *definition;
		rc = cs_dataset_write(&update->dataset);
	}
	if (rc == 0)
		rc = cs_permissions_apply(&update->dataset);
	if (rc == 0 && update->staged)
		rc = publish_staged(update);
	/*
	 * Readers are told even after a failure, and even if nothing has changed. This update, or
	 * an earlier one, may have stopped just after a rename that readers have not heard of.
	 */
	announce_rc = cs_cache_announce(update->cache->dir);
	return rc < 0 ? rc : announce_rc;
}
