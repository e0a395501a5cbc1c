#include "tools/fill/list.h"

#include <inttypes.h>
#include <string.h>

#include "cachestore/host/read/source.h"
#include "cachestore/host/runtime/dirty_set.h"
#include "cachestore/runtime/dirty_expiry.h"
#include "cachestore/write/prefix_record.h"
#include "tools/fill/live.h"
#include "tools/listing/filter.h"
#include "tools/util/report.h"

/* An export that is not mounted looks like a source whose files were all deleted. */
static bool is_plausible(const struct listing_sink *collector, const struct cs_index *old,
			 uint64_t names)
{
	const struct fill *fill = collector->fill;
	const char *doubt = cs_source_is_path(fill->address) && !fill->archive
				    ? "is it mounted"
				    : "is the address right, and that of a directory";
	uint64_t before = old ? old->totals.files + old->totals.directories - 1 : 0;

	if (names == 0 ||
	    (collector->files == 0 && filter_root(&fill->request->definition) != FILTER_KEEP))
		report("nothing to cache in '%s' (%s, and do the filters match? --force accepts an empty dataset)",
		       fill->address, doubt);
	else if (2 * names < before)
		report("'%s' has gone from %" PRIu64 " names to %" PRIu64
		       " (%s, and are the filters right? --force accepts the loss)",
		       fill->address, before, names, doubt);
	else
		return true;
	return false;
}

/* The mounts are noted after the listing, which may have made the automounter add some. */
static int write_dataset(struct fill *fill, struct cs_listing *listing)
{
	struct cs_definition definition = fill->request->definition;
	int rc = 0;

	if (cs_is_in_place(fill->address, fill->prefix))
		rc = cs_prefix_mounts_store(&definition) ?: cs_ancestors_store(&definition);
	return rc < 0 ? rc : cs_update_publish(&fill->update, listing, &definition);
}

static bool publish(struct listing_sink *collector)
{
	struct fill *fill = collector->fill;
	const struct fill_request *request = fill->request;
	const struct cs_index *old = cs_update_index(&fill->update);
	struct fill_result *result = fill->result;
	struct cs_changes changes;
	int rc = cs_listing_compare(collector->listing, old, &collector->clashes, &changes);

	if (rc == -ENOTUNIQ) {
		report("cannot index '%s': the paths of two directories have the same hash "
		       "(fill its subdirectories as separate datasets)",
		       fill->address);
		return false;
	}
	if (rc == 0 && !request->force && !is_plausible(collector, old, changes.names))
		return false;
	if (rc == 0)
		rc = write_dataset(fill, changes.any ? collector->listing : NULL);
	if (rc == -EADDRINUSE) {
		report("cannot add '%s': a dataset that overlaps it was added meanwhile",
		       fill->prefix);
		return false;
	}
	if (report_failed(rc, "write the index in", request->cache->dir))
		return false;

	result->changes.added += changes.added;
	result->changes.changed += changes.changed;
	result->changes.removed += changes.removed;
	result->changes.any |= changes.any;
	result->skipped = collector->skipped;
	result->links_leaving = collector->links_leaving;
	return true;
}

static int list(struct listing_sink *collector)
{
	struct fill *fill = collector->fill;
	int rc;

	progress_start(&collector->progress, "listed", 0, 0, fill->request->progress_interval);
	if (fill->archive ||
	    cs_definition_get(&fill->request->definition, SOURCE_KEY_MANIFEST, NULL))
		rc = list_named(collector);
	else
		rc = fill->source->list(fill->source, &collector->sink);
	progress_stop(&collector->progress);
	return rc ?: list_shards(collector);
}

static bool publish_in_place(struct listing_sink *collector, struct cs_dirty_set *written,
			     uint32_t ticket)
{
	const struct fill_request *request = collector->fill->request;
	struct live_patterns patterns;
	const int rc = cs_listing_annotate(collector->listing,
					   live_patterns_init(&patterns, &request->definition),
					   written, ticket);

	/* The comparison reports two directories with one hash. */
	if (rc != -ENOTUNIQ && report_failed(rc, "sort the listing in", request->cache->dir))
		return false;
	if (!publish(collector))
		return false;
	cs_dirty_set_expire(written, ticket);
	live_patterns_report_unmatched(&patterns);
	return true;
}

bool list_and_publish(struct fill *fill)
{
	const char *cache = fill->request->cache->dir;
	struct cs_dirty_set written = { 0 };
	struct listing_sink collector;
	bool done = false;
	uint32_t ticket;

	if (listing_sink_init(&collector, fill) < 0)
		goto out;
	if (cs_is_in_place(fill->address, fill->prefix) &&
	    report_failed(cs_dirty_set_open(&written, cache, fill->prefix, true),
			  "write to the cache", cache))
		goto out;
	ticket = cs_dirty_set_begin_listing(&written);
	if (list(&collector) == 0)
		done = cs_is_in_place(fill->address, fill->prefix)
			       ? publish_in_place(&collector, &written, ticket)
			       : publish(&collector);
out:
	cs_dirty_set_close(&written);
	listing_sink_release(&collector);
	return done;
}

bool list_and_compare(struct fill *fill)
{
	struct listing_sink collector;
	bool done;

	fill->last_round = true;
	done = listing_sink_init(&collector, fill) == 0 && list(&collector) == 0 &&
	       !report_failed(cs_listing_differ(collector.listing, cs_update_index(&fill->update),
						fill->request->differences),
			      "compare the listing in", fill->request->cache->dir);
	listing_sink_release(&collector);
	return done;
}
