#include "cachestore/space/evict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/format.h"
#include "cachestore/host/base/io.h"
#include "cachestore/host/runtime/run_dir.h"
#include "cachestore/read/index_query.h"
#include "cachestore/runtime/activity.h"
#include "cachestore/space/fill_stats.h"
#include "cachestore/space/reclaim.h"
#include "cachestore/util/fs.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/dataset_rw.h"
#include "cachestore/write/drive_files.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/write_lock.h"

static int remove_unfinished(const struct cs_cache *cache, const char *name)
{
	char path[CS_PATH_MAX];

	return cs_remove(cs_path(path, "%s/" CS_DIR_STAGING "/%s", cache->dir, name))
		       ?: cs_remove(cs_path(path, "%s/" CS_DIR_SPOOL "/%s", cache->dir, name));
}

static int remove_file(const char *path, const char *name, void *unused)
{
	(void)name, (void)unused;
	return cs_drive_remove(path);
}

static int free_bytes(struct cs_dataset_rw *rw, uint64_t bytes, struct cs_inventory *survey)
{
	const struct cs_dataset *dataset = &rw->dataset;
	struct cs_quota quota;

	cs_quota_init(&quota, dataset, &rw->index,
		      cs_limits_of(dataset->cache, &dataset->definition), -1);
	if (bytes > 0)
		return cs_trim(&rw->index, &rw->slots, &quota, bytes, survey);
	/* Files are about to be copied by the sizes that the index has. */
	return cs_index_verify(&rw->index) ?: cs_reclaim(&rw->index, &rw->slots, &quota, survey);
}

/* Needs no free space and no sound file. To a reader, a slot whose bytes are gone is a miss. */
static int remove_bytes(const struct cs_dataset *dataset)
{
	const int rc = cs_drive_each(dataset, CS_DIR_PACKS, remove_file, NULL)
			       ?: cs_drive_each(dataset, CS_DIR_LARGE, remove_file, NULL);

	cs_cache_announce(dataset->cache->dir);
	return rc;
}

static bool is_disk_full(int rc)
{
	return rc == -ENOSPC || rc == -EDQUOT;
}

/* Whether `verify --repair` would mend the dataset, and fetch nothing. */
static bool has_only_a_damaged_header(struct cs_dataset *dataset, const struct cs_cache *cache,
				      const char *name)
{
	return cs_dataset_read(dataset, cache, name) == -EBADMSG &&
	       cs_dataset_read_copy(dataset, cache, name) == 0;
}

static int evict(const struct cs_cache *cache, const char *name, uint64_t bytes)
{
	struct cs_inventory survey = { 0 };
	struct cs_dataset_rw rw;
	int rc = remove_unfinished(cache, name);

	if (rc < 0 || (bytes == 0 && has_only_a_damaged_header(&rw.dataset, cache, name)))
		return rc;
	rc = cs_dataset_rw_open(&rw, cache, name) ?: free_bytes(&rw, bytes, &survey);
	if (rc == 0)
		cs_fill_stats_write(&rw.dataset, &rw.index, survey.missing_files,
				    survey.missing_bytes, false);
	/*
	 * The next fill would make nothing of the bytes of a dataset whose index is damaged. And a
	 * full disk has no room to replace a lost segment, without which no pack can be chosen.
	 */
	if (rc == -EBADMSG || (is_disk_full(rc) && bytes > 0))
		rc = remove_bytes(&rw.dataset);
	else if (survey.readers_affected)
		cs_cache_announce(cache->dir);
	cs_dataset_rw_close(&rw);
	return rc;
}

/* Eviction writes files too. Root writes them as the dataset's owner, who must read them. */
int cs_evict(const struct cs_cache *cache, const char *name, uint64_t bytes)
{
	const uid_t caller = setfsuid(cs_cache_owner_of(cache->dir, name));
	const int rc = evict(cache, name, bytes);

	setfsuid(caller);
	return rc;
}

/* In one step where that can be done, so that nobody finds half a dataset. */
static int withdraw(const struct cs_cache *cache, const char *name)
{
	char path[CS_PATH_MAX], staged[CS_PATH_MAX];
	int rc;

	cs_path(path, "%s/" CS_DIR_DATASETS "/%s", cache->dir, name);
	cs_path(staged, "%s/" CS_DIR_STAGING "/%s", cache->dir, name);
	rc = cs_rename(path, staged, 0);
	/* overlayfs cannot move a directory that came with the image, and a name may need room. */
	return rc == -EXDEV || is_disk_full(rc) ? cs_remove(path) : rc;
}

int cs_evict_dataset(const struct cs_cache *cache, const char *name)
{
	char path[CS_PATH_MAX];
	int rc = remove_unfinished(cache, name) ?: withdraw(cache, name);

	if (rc == 0)
		cs_cache_announce(cache->dir);
	if (rc == 0 || rc == -ENOENT)
		rc = remove_unfinished(cache, name);
	for (unsigned drive = 1; rc == 0 && drive < cache->drive_count; drive++)
		if (access(cs_path(path, "%s/" CS_DIR_DATASETS "/%s", cache->drives[drive], name),
			   F_OK) == 0)
			rc = cs_drive_remove(path);
	return rc ?: cs_remove(cs_run_path(path, cache->dir, name, CS_SUFFIX_DIRTY_SET))
			     ?: cs_remove(cs_run_path(path, cache->dir, name, CS_SUFFIX_ACCESS_STATS));
}

struct candidate {
	uint64_t idle_since;
	char name[CS_NAME_MAX];
};

struct round {
	const struct cs_cache *cache;
	struct cs_eviction *eviction;
	struct cs_dataset dataset; /* the one being looked at */
	struct candidate *candidates;
	size_t count;
};

static void account(struct round *round, const char *name, uint64_t before, int rc)
{
	const uint64_t after = cs_disk_usage_of_dataset(round->cache, name);
	const uint64_t freed = before - MIN(after, before);
	struct cs_eviction *eviction = round->eviction;
	const char *prefix = name;
	char spelled[CS_NAME_MAX];

	if (cs_dataset_read(&round->dataset, round->cache, name) == 0)
		prefix = cs_definition_get(&round->dataset.definition, CS_KEY_PREFIX, NULL);
	else if (cs_cache_prefix_of(spelled, name))
		prefix = spelled;
	eviction->freed += freed;
	if (eviction->done && (freed > 0 || rc < 0))
		eviction->done(eviction, prefix, freed, rc);
}

static bool lacks(const struct cs_dataset *dataset, const char *file)
{
	char path[CS_PATH_MAX];

	return access(cs_path(path, "%s/%s", dataset->dir, file), F_OK) != 0;
}

/* Takes only the dataset's directory, so its header may be damaged. */
static bool may_be_in_use(const struct cs_dataset *dataset)
{
	/* The copy that stands in for a lost home has neither file, and no job reads its packs. */
	if (lacks(dataset, CS_FILE_USERS) && lacks(dataset, CS_FILE_COUNTER))
		return false;
	/* A job's lock on a file that has been deleted cannot be seen. */
	if (lacks(dataset, CS_FILE_USERS) || lacks(dataset, CS_FILE_INDEX))
		return true;
	return cs_access_stats_any(dataset) || cs_pin_any(dataset);
}

/* With 0 bytes, a dataset that does not exist loses what is left of it. */
static int evict_unless_used(struct round *round, const char *name, uint64_t bytes)
{
	if (cs_dataset_read(&round->dataset, round->cache, name) == -ENOENT)
		return bytes == 0 ? cs_evict_dataset(round->cache, name) : 0;
	if (may_be_in_use(&round->dataset))
		return remove_unfinished(round->cache, name);
	return cs_evict(round->cache, name, bytes);
}

static void evict_unless_leased(struct round *round, const char *name, uint64_t bytes)
{
	int rc, write_lock = cs_write_lock_try(round->cache->dir, name);
	uint64_t before;

	if (write_lock < 0) {
		if (write_lock != -EWOULDBLOCK)
			account(round, name, 0, write_lock);
		return;
	}
	before = cs_disk_usage_of_dataset(round->cache, name);
	rc = evict_unless_used(round, name, bytes);
	account(round, name, before, rc);
	close(write_lock);
}

static bool is_idle(struct round *round, const char *name)
{
	int rc = cs_dataset_read(&round->dataset, round->cache, name);

	/* The times of the last use and fill are found by the identity in the header. */
	if (rc == -EBADMSG)
		cs_dataset_read_copy(&round->dataset, round->cache, name);
	return (rc == 0 || rc == -EBADMSG) && !may_be_in_use(&round->dataset);
}

static int add_candidate(const char *name, void *arg)
{
	struct round *round = arg;
	const char *except = round->eviction->except;
	struct candidate candidate, *candidates;
	uint64_t used_at, filled_at, now;

	if ((except && strcmp(name, except) == 0) || !is_idle(round, name))
		return 0;
	used_at = cs_access_stats_read(&round->dataset).used_at;
	filled_at = cs_fill_stats_filled_at(&round->dataset);
	now = cs_now();
	candidate.idle_since = MAX(used_at, filled_at);
	if ((double)(now - MIN(candidate.idle_since, now)) < round->eviction->idle_seconds * 1e9)
		return 0;
	stpcpy(candidate.name, round->dataset.name);

	candidates = reallocarray(round->candidates, round->count + 1, sizeof(candidate));
	if (!candidates)
		return -ENOMEM;
	round->candidates = candidates;
	candidates[round->count++] = candidate;
	return 0;
}

static int compare_candidates(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	return (x->idle_since > y->idle_since) - (x->idle_since < y->idle_since);
}

int cs_evict_idle(const struct cs_cache *cache, struct cs_eviction *eviction)
{
	struct round round = { cache, eviction };
	const uint64_t freed_before = eviction->freed;
	int rc = cs_cache_each(cache->dir, add_candidate, &round);

	if (round.count > 0)
		qsort(round.candidates, round.count, sizeof(*round.candidates), compare_candidates);
	for (size_t i = 0; rc == 0 && i < round.count; i++) {
		const uint64_t freed = eviction->freed - freed_before;
		const char *name = round.candidates[i].name;

		if (freed < eviction->bytes)
			evict_unless_leased(&round, name,
					    eviction->bytes == CS_TRIM_ALL
						    ? CS_TRIM_ALL
						    : eviction->bytes - freed);
	}
	free(round.candidates);
	return rc;
}

static int collect(const char *name, void *round)
{
	evict_unless_leased(round, name, 0);
	return 0;
}

static int collect_if_absent(const char *name, void *arg)
{
	struct round *round = arg;

	return cs_dataset_read(&round->dataset, round->cache, name) == -ENOENT
		       ? collect(name, round)
		       : 0;
}

/* A fill that has left anything of a dataset that does not exist has left a lease's file too. */
int cs_evict_garbage(const struct cs_cache *cache, struct cs_eviction *eviction)
{
	struct round round = { cache, eviction };
	char leases[CS_PATH_MAX];

	return cs_cache_each(cache->dir, collect, &round)
		       ?: cs_each_name(cs_path(leases, "%s/" CS_DIR_WRITE_LOCKS, cache->dir),
				       collect_if_absent, &round);
}
