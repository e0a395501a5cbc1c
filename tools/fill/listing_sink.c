/*
 * Takes names from any number of threads. It applies the filters, counts the names, records what a
 * shared dataset's group may do with each, and adds it to the listing under one lock.
 */
#include "tools/fill/listing_sink.h"

#include <stdatomic.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "tools/archive/extract.h"
#include "tools/listing/filter.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

/* Keeps and reports the first error, and returns that, or 0. The caller holds the lock. */
static int keep_first_error(struct listing_sink *sink, int rc)
{
	if (rc >= 0 || sink->error != 0)
		return sink->error;
	sink->error = rc;
	sink->base.failed = true;
	if (rc == -E2BIG)
		report("cannot unpack more than %d archives into one dataset", SHARDS_MAX);
	else
		report_failed(rc, "write the listing in", sink->dataset->cache->dir);
	return rc;
}

/* Returns the entry for a directory that is known only from the paths below it. */
static struct cs_entry implied_dir(void)
{
	struct cs_entry dir = source_entry(S_IFDIR);

	dir.flags = CS_ENTRY_IMPLIED;
	return dir;
}

static int add_to_listing(struct listing_sink *sink, const char *path, const struct cs_entry *entry,
			  bool with_parents)
{
	const struct cs_entry dir = implied_dir();
	int rc;

	pthread_mutex_lock(&sink->lock);
	rc = sink->error;
	if (rc == 0 && with_parents)
		rc = cs_listing_add_parents(sink->listing, path, &dir);
	if (rc == 0)
		rc = cs_listing_add(sink->listing, path, entry);
	rc = keep_first_error(sink, rc);
	pthread_mutex_unlock(&sink->lock);
	return rc;
}

static int add_with_grants(struct listing_sink *sink, const char *path, struct cs_entry entry)
{
	if (group_access_is_needed(&sink->access)) {
		/* Members come after the last shard is set aside, so that list needs no lock. */
		const struct cs_shard *shard =
			entry.shard ? shards_find(&sink->shards, entry.shard) : NULL;

		group_access_entry(&sink->access, path, &entry, shard);
	}
	return add_to_listing(sink, path, &entry, false);
}

/*
 * Adds the directories above a path one by one, since each may have grants of its own. The root is
 * in the listing from the start.
 */
static int add_parents_with_grants(struct listing_sink *sink, const char *path)
{
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%s", path);
	for (char *slash = strrchr(parent, '/'); slash; slash = strrchr(parent, '/')) {
		const uint64_t hash = cs_hash(parent, slash - parent, 0);
		_Atomic uint64_t *recent = &sink->recent_parents[hash % GROUP_ACCESS_RECENT_DIRS];
		const uint64_t replaced = atomic_exchange(recent, hash);
		int rc;

		/* Whoever added this directory also adds those above it. */
		if (replaced == hash)
			break;
		*slash = '\0';
		rc = add_with_grants(sink, parent, implied_dir());
		if (rc < 0)
			return rc;
	}
	return 0;
}

/* Returns whether the text of a link leads out of the dataset. */
static bool link_leaves(const char *prefix, const char *path, const struct cs_entry *link)
{
	char dir[2 * PATH_MAX], target[PATH_MAX], end[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s/%s", prefix, path);
	*strrchr(dir, '/') = '\0';
	snprintf(target, sizeof(target), "%.*s", (int)link->target_length, link->target);
	return path_follow_text(end, dir, target) == 0 && !cs_path_within(end, prefix);
}

static void count_entry(struct listing_sink *sink, const char *path, const struct cs_entry *entry)
{
	if (S_ISDIR(entry->mode))
		return;
	if (S_ISLNK(entry->mode) && link_leaves(sink->prefix, path, entry))
		sink->links_leaving++;
	sink->files++;
	sink->progress.files++;
	sink->progress.bytes += entry->size;
}

static int add_entry(struct listing_sink *sink, const char *path, const struct cs_entry *entry,
		     bool with_parents)
{
	count_entry(sink, path, entry);
	if (!group_access_is_needed(&sink->access))
		return add_to_listing(sink, path, entry, with_parents);
	if (with_parents) {
		const int rc = add_parents_with_grants(sink, path);

		if (rc < 0)
			return rc;
	}
	return add_with_grants(sink, path, *entry);
}

static bool is_shard(const struct listing_sink *sink, const char *path,
		     const struct cs_entry *entry)
{
	if (!S_ISREG(entry->mode))
		return false;
	return sink->source->archive || extract_is_wanted(sink->definition, path);
}

static int set_shard_aside(struct listing_sink *sink, const char *path,
			   const struct cs_entry *entry)
{
	struct cs_shard shard = {
		.id = cs_shard_id(path, entry, sink->naming_hash),
		.path = path,
		.file = *entry,
	};
	int rc;

	if (group_access_is_needed(&sink->access))
		group_access_entry(&sink->access, path, &shard.file, NULL);
	pthread_mutex_lock(&sink->lock);
	rc = keep_first_error(sink, shards_add(&sink->shards, &shard));
	pthread_mutex_unlock(&sink->lock);
	return rc;
}

static void leave_out(struct listing_sink *sink, const char *path, const char *reason)
{
	sink->skipped++;
	report("leaving out '%s/%s': %s", sink->source->address, path, reason);
}

/* Neither the root nor an archive that is the whole source is subject to the filters. */
static bool is_filtered_out(const struct listing_sink *sink, const char *path, bool is_dir)
{
	if (!*path || sink->source->archive)
		return false;
	return filter_judge_whole(sink->definition, true, path, is_dir) == FILTER_DROP;
}

/* These five are the functions of struct sink. */

static int add(struct sink *base, const char *path, const struct cs_entry *entry)
{
	struct listing_sink *sink = (struct listing_sink *)base;

	if (is_shard(sink, path, entry))
		return set_shard_aside(sink, path, entry);
	return add_entry(sink, path, entry, false);
}

static int add_key(struct sink *base, const char *path, const struct cs_entry *entry)
{
	struct listing_sink *sink = (struct listing_sink *)base;
	const char *problem = path_problem(path);

	if (problem) {
		leave_out(sink, path, problem);
		return 0;
	}
	if (is_filtered_out(sink, path, S_ISDIR(entry->mode)))
		return 0;
	if (is_shard(sink, path, entry))
		return set_shard_aside(sink, path, entry);
	return add_entry(sink, path, entry, true);
}

static int add_member(struct sink *base, const char *path, const struct cs_entry *entry)
{
	return add_entry((struct listing_sink *)base, path, entry, true);
}

static void skip(struct sink *base, const char *path, const char *reason)
{
	leave_out((struct listing_sink *)base, path, reason);
}

static int restart(struct sink *base)
{
	struct listing_sink *sink = (struct listing_sink *)base;
	int rc;

	listing_sink_release(sink);
	sink->files = 0;
	sink->skipped = 0;
	sink->links_leaving = 0;
	sink->progress.files = 0;
	sink->progress.bytes = 0;
	memset(sink->recent_parents, 0, sizeof(sink->recent_parents));

	pthread_mutex_lock(&sink->lock);
	rc = cs_listing_open(&sink->listing, sink->dataset, CS_LISTING_MEMORY);
	if (rc == 0)
		cs_listing_base_on(sink->listing, sink->old_index);
	rc = keep_first_error(sink, rc);
	pthread_mutex_unlock(&sink->lock);
	if (rc < 0)
		return rc;
	return add_with_grants(sink, "", implied_dir());
}

/*
 * Returns whether two files with one path are just two versions of the same. In a tar, a later
 * member replaces an earlier one. And a walk of a directory, whose entries have a link count, may
 * see a file twice as it changes.
 */
static bool is_same_file(const struct cs_entry *loser, const struct cs_entry *winner)
{
	return loser->shard == winner->shard && (loser->shard != 0 || loser->nlink > 0);
}

static void report_clash(struct cs_clashes *clashes, const char *path, const struct cs_entry *loser,
			 const struct cs_entry *winner)
{
	struct listing_sink *sink =
		(struct listing_sink *)((char *)clashes - offsetof(struct listing_sink, clashes));

	if (S_ISDIR(winner->mode))
		leave_out(sink, path, "a directory has the same name");
	else if (!is_same_file(loser, winner))
		leave_out(sink, path, "another file has the same name, and that one is kept");
}

int listing_sink_init(struct listing_sink *sink, const struct fill_source *source,
		      const struct cs_dataset *dataset, const struct cs_index *old_index)
{
	const struct cs_definition *definition = &source->request->definition;

	*sink = (struct listing_sink){
		.base.add = add,
		.base.add_key = add_key,
		.base.add_member = add_member,
		.base.skip = skip,
		.base.restart = restart,
		.clashes.lost = report_clash,
		.source = source,
		.definition = definition,
		.dataset = dataset,
		.old_index = old_index,
		.prefix = fill_request_prefix(source->request),
		.naming_hash = extract_naming_hash(definition, source->archive != NULL),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	group_access_init(&sink->access, source);
	return restart(&sink->base);
}

void listing_sink_release(struct listing_sink *sink)
{
	cs_listing_close(sink->listing);
	sink->listing = NULL;
	shards_release(&sink->shards);
}

int listing_sink_add_shard(struct listing_sink *sink, const struct cs_shard *shard)
{
	int rc;

	pthread_mutex_lock(&sink->lock);
	rc = sink->error;
	if (rc == 0)
		rc = keep_first_error(sink, cs_listing_add_shard(sink->listing, shard));
	pthread_mutex_unlock(&sink->lock);
	return rc;
}
