#include "tools/fill/list.h"

#include <inttypes.h>
#include <string.h>

#include "cachestore/written.h"
#include "tools/fill/progress.h"
#include "tools/source/filter.h"
#include "tools/util/path.h"
#include "tools/util/report.h"

struct collector {
	struct sink sink;
	const char *cache, *prefix, *source;
	struct progress progress;
	_Atomic uint64_t skipped, links_leaving;

	pthread_mutex_t lock; /* guards the rest */
	struct cs_listing *listing;
	int error;
};

static bool link_leaves(const char *prefix, const char *path, const struct cs_entry *link)
{
	char dir[2 * PATH_MAX], target[PATH_MAX], end[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s/%s", prefix, path);
	*strrchr(dir, '/') = '\0';
	snprintf(target, sizeof(target), "%.*s", (int)link->target_length, link->target);
	return path_follow_text(end, dir, target) == 0 && !cs_path_within(end, prefix);
}

static int add(struct sink *sink, const char *path, const struct cs_entry *entry)
{
	struct collector *collector = (struct collector *)sink;
	int rc;

	if (S_ISLNK(entry->mode) && link_leaves(collector->prefix, path, entry))
		collector->links_leaving++;
	if (!S_ISDIR(entry->mode)) {
		collector->progress.files++;
		collector->progress.bytes += entry->size;
	}
	pthread_mutex_lock(&collector->lock);
	if (collector->error == 0) {
		collector->error = cs_listing_add(collector->listing, path, entry);
		report_failed(collector->error, "write the listing in", collector->cache);
	}
	rc = collector->error;
	pthread_mutex_unlock(&collector->lock);
	return rc;
}

static void skip(struct sink *sink, const char *path, const char *reason)
{
	struct collector *collector = (struct collector *)sink;

	collector->skipped++;
	report("leaving out '%s/%s': %s", collector->source, path, reason);
}

/* An export that is not mounted looks like a source whose files were all deleted. */
static bool is_plausible(const struct collector *collector, const struct cs_index *old,
			 uint64_t names, bool has_includes)
{
	uint64_t before = old ? old->totals.files + old->totals.directories - 1 : 0;

	if (names == 0 || (collector->progress.files == 0 && has_includes))
		report("nothing to cache in '%s' (is it mounted, and do the filters match? "
		       "--force accepts an empty dataset)",
		       collector->source);
	else if (2 * names < before)
		report("'%s' has gone from %" PRIu64 " names to %" PRIu64
		       " (is it mounted, and are the filters right? --force accepts the loss)",
		       collector->source, before, names);
	else
		return true;
	return false;
}

static bool publish(const struct fill_request *request, const struct collector *collector,
		    struct cs_update *update, struct fill_result *result)
{
	const struct cs_index *old = cs_update_index(update);
	struct cs_changes changes;
	int rc = cs_listing_compare(collector->listing, old, &changes);

	if (rc == -ENOTUNIQ) {
		report("cannot index '%s': the paths of two directories have the same hash "
		       "(fill its subdirectories as separate datasets)",
		       collector->source);
		return false;
	}
	if (rc == 0 && !request->force &&
	    !is_plausible(collector, old, changes.names,
			  filter_root(&request->definition) != FILTER_KEEP))
		return false;
	if (rc == 0)
		rc = cs_update_publish(update, changes.any ? collector->listing : NULL,
				       &request->definition);
	if (rc == -EADDRINUSE) {
		report("cannot add '%s': a dataset that overlaps it was added meanwhile",
		       collector->prefix);
		return false;
	}
	if (report_failed(rc, "write the index in", request->cache))
		return false;

	result->changes.added += changes.added;
	result->changes.changed += changes.changed;
	result->changes.removed += changes.removed;
	result->changes.any |= changes.any;
	result->skipped = collector->skipped;
	result->links_leaving = collector->links_leaving;
	return true;
}

bool list_and_publish(const struct fill_request *request, struct source *source,
		      struct cs_update *update, struct fill_result *result)
{
	struct collector collector = {
		.sink = { add, skip },
		.cache = request->cache,
		.prefix = update->prefix,
		.source = cs_definition_get(&request->definition, CS_KEY_SOURCE, NULL),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int rc = cs_listing_open(&collector.listing, &update->dataset, CS_LISTING_MEMORY);
	struct cs_written written = { 0 };
	bool done = false;
	uint32_t ticket;

	if (rc == 0 && strcmp(collector.source, collector.prefix) == 0)
		rc = cs_written_open(&written, request->cache, collector.prefix, true);
	if (report_failed(rc, "write to the cache", request->cache))
		goto out;

	ticket = cs_written_begin_listing(&written);
	progress_start(&collector.progress, "listed", 0, 0, request->progress_interval);
	rc = source->list(source, &collector.sink);
	progress_stop(&collector.progress);
	done = rc == 0 && publish(request, &collector, update, result);
	if (done)
		cs_written_expire(&written, ticket);
out:
	cs_written_close(&written);
	cs_listing_close(collector.listing);
	return done;
}
