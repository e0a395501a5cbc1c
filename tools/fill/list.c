/* Gets a dataset's names from the source or from a manifest, and then from inside its shards. */
#include "tools/fill/list.h"

#include "cachestore/host/read/source.h"
#include "cachestore/runtime/dirty_expiry.h"
#include "tools/util/report.h"

static int list_files(const struct list_input *in, struct list_result *out)
{
	struct listing_sink *sink = &out->sink;
	struct source *source = in->source->source;
	int rc;

	source->last_index = in->old_index;
	progress_start(&sink->progress, "listed", 0, 0, in->request->progress_interval);
	if (in->source->archive || fill_request_has_manifest(in->request))
		rc = list_named(in, &sink->base, &out->absent_files);
	else
		rc = source->list(source, &sink->base);
	progress_stop(&sink->progress);
	return rc;
}

/* Takes a ticket first, so that the marks of writes during the listing will outlast it. */
static bool open_dirty_set(const struct fill_request *request, struct list_result *out)
{
	const char *cache = request->cache->dir;
	const int rc = cs_dirty_set_open(&out->dirty, cache, fill_request_prefix(request), true);

	if (report_failed(rc, "write to the cache", cache))
		return false;
	out->dirty_ticket = cs_dirty_set_begin_listing(&out->dirty);
	return true;
}

bool list_source(const struct list_input *in, struct list_result *out)
{
	const struct fill_request *request = in->request;
	const bool is_in_place = cs_is_in_place(in->source->address, fill_request_prefix(request));

	if (listing_sink_init(&out->sink, in->source, in->dataset, in->old_index) < 0)
		return false;
	if (is_in_place && !request->differences && !open_dirty_set(request, out))
		return false;
	if (list_files(in, out) != 0)
		return false;
	return list_shards(in, &out->sink, &out->shards) == 0;
}

void list_release(struct list_result *result)
{
	cs_dirty_set_close(&result->dirty);
	listing_sink_release(&result->sink);
}

bool list_differences(const struct list_input *in)
{
	const struct fill_request *request = in->request;
	struct list_result result = { 0 };
	bool done = list_source(in, &result);

	if (done) {
		const int rc = cs_listing_report_changes(result.sink.listing, in->old_index,
							 request->differences);

		done = !report_failed(rc, "compare the listing in", request->cache->dir);
	}
	list_release(&result);
	return done;
}
