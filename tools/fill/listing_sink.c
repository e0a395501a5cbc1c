#include "tools/fill/listing_sink.h"

#include <stdatomic.h>
#include <string.h>

#include "cachestore/host/base/hash.h"
#include "tools/archive/extract.h"
#include "tools/listing/filter.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

static bool link_leaves(const char *prefix, const char *path, const struct cs_entry *link)
{
	char dir[2 * PATH_MAX], target[PATH_MAX], end[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s/%s", prefix, path);
	*strrchr(dir, '/') = '\0';
	snprintf(target, sizeof(target), "%.*s", (int)link->target_length, link->target);
	return path_follow_text(end, dir, target) == 0 && !cs_path_within(end, prefix);
}

/* Keeps and reports the first error. Call with the lock, which it releases. */
static int conclude(struct listing_sink *collector, int rc)
{
	if (rc < 0 && collector->error == 0) {
		collector->error = rc;
		collector->sink.failed = true;
		if (rc == -E2BIG)
			report("cannot unpack more than %d archives into one dataset", SHARDS_MAX);
		else
			report_failed(rc, "write the listing in",
				      collector->fill->request->cache->dir);
	}
	rc = collector->error;
	pthread_mutex_unlock(&collector->lock);
	return rc;
}

static struct cs_entry implied_dir(void)
{
	struct cs_entry dir = source_entry(S_IFDIR);

	dir.flags = CS_ENTRY_IMPLIED;
	return dir;
}

static int add_judged(struct listing_sink *collector, const char *path, struct cs_entry entry)
{
	/* Members come after the last shard has been set aside, so that list needs no lock. */
	const struct cs_shard *shard =
		entry.shard ? shards_find(&collector->shards, entry.shard) : NULL;

	if (group_access_is_needed(&collector->judge))
		group_access_entry(&collector->judge, path, &entry, shard);
	pthread_mutex_lock(&collector->lock);
	return conclude(collector,
			collector->error ?: cs_listing_add(collector->listing, path, &entry));
}

/* Each of these directories may have grants of its own. The root is there from the start. */
static int add_judged_parents(struct listing_sink *collector, const char *path)
{
	char parent[PATH_MAX];
	int rc = 0;

	snprintf(parent, sizeof(parent), "%s", path);
	for (char *slash; rc == 0 && (slash = strrchr(parent, '/'));) {
		const uint64_t hash = cs_hash(parent, slash - parent, 0);
		_Atomic uint64_t *known =
			&collector->judged_parents[hash % GROUP_ACCESS_RECENT_DIRS];

		if (atomic_exchange(known, hash) == hash)
			break;
		*slash = '\0';
		rc = add_judged(collector, parent, implied_dir());
	}
	return rc;
}

static int add_entry(struct listing_sink *collector, const char *path, const struct cs_entry *entry,
		     bool with_parents)
{
	const struct cs_entry dir = implied_dir();
	int rc = 0;

	if (S_ISLNK(entry->mode) && link_leaves(collector->fill->prefix, path, entry))
		collector->links_leaving++;
	if (!S_ISDIR(entry->mode)) {
		collector->files++;
		collector->progress.files++;
		collector->progress.bytes += entry->size;
	}
	if (group_access_is_needed(&collector->judge)) {
		rc = with_parents ? add_judged_parents(collector, path) : 0;
		return rc ?: add_judged(collector, path, *entry);
	}
	pthread_mutex_lock(&collector->lock);
	if (with_parents)
		rc = collector->error ?: cs_listing_add_parents(collector->listing, path, &dir);
	return conclude(collector, rc ?: collector->error ?: cs_listing_add(collector->listing, path, entry));
}

static bool is_shard(const struct listing_sink *collector, const char *path,
		     const struct cs_entry *entry)
{
	const struct fill *fill = collector->fill;

	return S_ISREG(entry->mode) &&
	       (fill->archive || extract_is_wanted(&fill->request->definition, path));
}

static int set_aside(struct listing_sink *collector, const char *path, const struct cs_entry *entry)
{
	struct cs_shard shard = { cs_shard_id(path, entry, collector->rules), path, *entry };

	if (group_access_is_needed(&collector->judge))
		group_access_entry(&collector->judge, path, &shard.file, NULL);
	pthread_mutex_lock(&collector->lock);
	return conclude(collector, shards_add(&collector->shards, &shard));
}

static int add(struct sink *sink, const char *path, const struct cs_entry *entry)
{
	struct listing_sink *collector = (struct listing_sink *)sink;

	return is_shard(collector, path, entry) ? set_aside(collector, path, entry)
						: add_entry(collector, path, entry, false);
}

static int add_member(struct sink *sink, const char *path, const struct cs_entry *entry)
{
	return add_entry((struct listing_sink *)sink, path, entry, true);
}

static void leave_out(struct listing_sink *collector, const char *path, const char *reason)
{
	collector->skipped++;
	report("leaving out '%s/%s': %s", collector->fill->address, path, reason);
}

static int add_key(struct sink *sink, const char *path, const struct cs_entry *entry)
{
	struct listing_sink *collector = (struct listing_sink *)sink;
	const struct fill *fill = collector->fill;
	const char *fault = path_problem(path);

	if (fault) {
		leave_out(collector, path, fault);
		return 0;
	}
	if (*path && !fill->archive &&
	    filter_judge_whole(&fill->request->definition, true, path, S_ISDIR(entry->mode)) ==
		    FILTER_DROP)
		return 0;
	return is_shard(collector, path, entry) ? set_aside(collector, path, entry)
						: add_entry(collector, path, entry, true);
}

static void skip(struct sink *sink, const char *path, const char *reason)
{
	leave_out((struct listing_sink *)sink, path, reason);
}

static void lose(struct cs_clashes *clashes, const char *path, const struct cs_entry *loser,
		 const struct cs_entry *winner)
{
	struct listing_sink *collector =
		(struct listing_sink *)((char *)clashes - offsetof(struct listing_sink, clashes));

	if (S_ISDIR(winner->mode))
		leave_out(collector, path, "a directory has the same name");
	/*
	 * In a tar, a later member replaces an earlier one. A walk may see a file twice as it
	 * changes.
	 */
	else if (loser->shard != winner->shard || (!loser->shard && !loser->nlink))
		leave_out(collector, path, "another file has the same name, and that one is kept");
}

static int restart(struct sink *sink)
{
	struct listing_sink *collector = (struct listing_sink *)sink;
	int rc;

	listing_sink_release(collector);
	collector->files = collector->skipped = collector->links_leaving = 0;
	collector->progress.files = collector->progress.bytes = 0;
	memset(collector->judged_parents, 0, sizeof(collector->judged_parents));
	pthread_mutex_lock(&collector->lock);
	rc = conclude(collector,
		      cs_listing_open(&collector->listing, &collector->fill->update.dataset,
				      CS_LISTING_MEMORY));
	return rc ?: add_judged(collector, "", implied_dir());
}

int listing_sink_init(struct listing_sink *collector, struct fill *fill)
{
	*collector = (struct listing_sink){
		.sink = { add, add_key, add_member, skip, restart },
		.clashes = { lose },
		.fill = fill,
		.rules = extract_naming_hash(&fill->request->definition, fill->archive),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	group_access_init(&collector->judge, fill);
	fill->source->last_index = cs_update_index(&fill->update);
	return restart(&collector->sink);
}

void listing_sink_release(struct listing_sink *collector)
{
	cs_listing_close(collector->listing);
	collector->listing = NULL;
	shards_release(&collector->shards);
}

int listing_sink_add_shard(struct listing_sink *collector, const struct cs_shard *shard)
{
	pthread_mutex_lock(&collector->lock);
	return conclude(collector,
			collector->error ?: cs_listing_add_shard(collector->listing, shard));
}
