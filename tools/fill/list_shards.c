/*
 * Lists the members of shards. Those of an unchanged shard come from the last index. Any other is
 * fetched into the spool, where it stays until its members have been stored, if there is room.
 */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/read/index_query.h"
#include "cachestore/write/missing_members.h"
#include "tools/archive/extract.h"
#include "tools/fill/list.h"
#include "tools/ingest/budget.h"
#include "tools/listing/filter.h"
#include "tools/util/digest.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* So much is fetched at a time, and listed while it may still be in memory. */
#define BATCH_BYTES (INT64_C(4) << 30)
#define UNKNOWN UINT64_MAX /* as a shard's count of members */

/*
 * Counts the members that the last index has of each shard, if the filters still let them all
 * in.
 */
static int count_members(struct listing_sink *collector, const struct cs_index *old)
{
	const struct fill *fill = collector->fill;
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc = old && cs_shard_any(old) ? cs_scan_all(&scan, old) : 0;

	for (; rc > 0; rc = cs_scan_next(&scan)) {
		struct cs_shard *shard = shards_find(&collector->shards, scan.entry.shard);
		const bool is_dir = S_ISDIR(scan.entry.mode);

		if (!shard || shard->members == UNKNOWN)
			continue;
		if (cs_scan_path(&scan, path) < 0 ||
		    filter_judge_whole(&fill->request->definition, fill->archive, path, is_dir) ==
			    FILTER_DROP)
			shard->members = UNKNOWN;
		else
			shard->members += !is_dir;
	}
	return rc;
}

/* Of such a shard, only the bytes can tell whether it has changed. */
static bool has_no_version(const struct cs_shard *shard)
{
	return !shard->file.nlink && !source_marks_version(&shard->file);
}

/* A member that lost its name to another file may get it back, so then its shard is read again. */
static int find_unchanged(struct listing_sink *collector, const struct cs_index *old)
{
	const uint64_t filters = extract_filter_hash(&collector->fill->request->definition,
						     collector->fill->archive);
	const struct shards *shards = &collector->shards;
	int rc = count_members(collector, old);
	char path[PATH_MAX];

	for (struct cs_shard *shard = shards->items, known; shard < shards->items + shards->count;
	     shard++) {
		if (old && !has_no_version(shard) &&
		    cs_shard_find(old, shard->id, &known, path) == 0 &&
		    known.members == shard->members && (!known.filters || known.filters == filters))
			shard->filters = known.filters;
		else
			shard->members = UNKNOWN;
	}
	return rc;
}

static int copy_members(struct listing_sink *collector, const struct cs_index *old)
{
	struct sink *sink = &collector->sink;
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, old); rc > 0; rc = cs_scan_next(&scan)) {
		const struct cs_shard *shard = shards_find(&collector->shards, scan.entry.shard);

		if (shard && shard->members != UNKNOWN &&
		    (rc = cs_scan_path(&scan, path) ?: sink->add_member(sink, path, &scan.entry)) <
			    0)
			break;
	}
	return rc;
}

/* Leaves the others in `to_read`. */
static int add_unchanged(struct listing_sink *collector, struct shards *to_read)
{
	const struct cs_index *old = cs_update_index(&collector->fill->update);
	struct shards *shards = &collector->shards;
	int rc = find_unchanged(collector, old);

	for (const struct cs_shard *shard = shards->items;
	     rc == 0 && shard < shards->items + shards->count; shard++)
		rc = shard->members == UNKNOWN ? shards_add(to_read, shard)
					       : listing_sink_add_shard(collector, shard);
	if (rc == 0 && to_read->count < shards->count)
		rc = copy_members(collector, old);
	if (!collector->sink.failed)
		report_failed(rc, "read the last index in", collector->fill->request->cache->dir);
	return rc;
}

struct batch {
	struct listing_sink *collector;
	struct cs_shard *items;
	size_t count;
	bool kept;
	atomic_size_t taken;
	atomic_int error;
};

static int list_members(struct listing_sink *collector, struct cs_shard *shard, bool kept)
{
	const struct fill *fill = collector->fill;
	struct extract extract = { &fill->request->definition, shard,
				   cs_spool_open(&fill->spool, shard), fill->archive,
				   &collector->sink };
	int rc;

	if (report_failed(extract.fd, "read the copy of an archive in", fill->request->cache->dir))
		return extract.fd;
	rc = extract_walk(&extract);
	close(extract.fd);
	if (*extract.why)
		report("cannot unpack '%s/%s': %s", fill->source->name, shard->path, extract.why);
	if (*extract.why || !kept)
		cs_spool_remove(&fill->spool, shard->id);
	shard->members = extract.members;
	shard->filters = extract.filtered ? extract_filter_hash(extract.rules, extract.is_root) : 0;
	return rc ?: listing_sink_add_shard(collector, shard);
}

/* Gives a shard in the spool the digest of its bytes as its version, and so another id. */
static int tag_with_digest(const struct listing_sink *collector, struct cs_shard *shard,
			   char tag[CS_DIGEST_TAG_LENGTH])
{
	const struct cs_spool *spool = &collector->fill->spool;
	const uint64_t first_id = shard->id;
	struct digest digest;
	const int rc = digest_file(&digest, cs_spool_open(spool, shard));

	if (rc != 0)
		return rc;
	cs_digest_tag_set(&shard->file, tag, digest_value(&digest));
	shard->id = cs_shard_id(shard->path, &shard->file, collector->rules);
	return cs_spool_rename(spool, first_id, shard->id);
}

static int list_shard(struct listing_sink *collector, struct cs_shard shard, bool kept)
{
	char tag[CS_DIGEST_TAG_LENGTH];
	const int rc = has_no_version(&shard) ? tag_with_digest(collector, &shard, tag) : 0;

	if (report_failed(rc, "read the copy of an archive in",
			  collector->fill->request->cache->dir))
		return rc;
	return list_members(collector, &shard, kept);
}

static void *list_batch(void *arg)
{
	struct batch *batch = arg;

	for (size_t i; !batch->error && (i = batch->taken++) < batch->count;) {
		int rc = list_shard(batch->collector, batch->items[i], batch->kept);

		if (rc < 0)
			batch->error = rc;
	}
	return NULL;
}

static int read_batch(struct batch *batch, struct progress *progress)
{
	struct fill *fill = batch->collector->fill;
	struct engine_job job = fill_job(fill, NULL, progress);
	struct engine_result result;
	int rc;

	job.all_or_nothing = true;
	rc = shards_download(&fill->spool, batch->items, batch->count, job, &result);
	if (report_failed(rc, "write to the cache", fill->request->cache->dir))
		return rc;
	if (result.gave_up || result.failed)
		return -EIO;
	fill->changed = result.changed;
	if (result.changed)
		return SOURCE_CHANGED;
	threads_run(threads_processors(), list_batch, batch);
	return batch->error;
}

/* Sets the room for the spool, and returns how much of that may go to shards that stay there. */
static int64_t claim_spool(struct fill *fill, int64_t total, int64_t *room)
{
	const struct fill_request *request = fill->request;
	const bool keeps = !request->index_only && !request->order.name;
	const int64_t wanted = keeps ? total + total / 4 : MIN(total, BATCH_BYTES);

	fill_init_room(fill);
	if (!request->differences)
		fill->result->evicted_bytes +=
			budget_evict_others(&fill->room, wanted, request->progress_interval > 0);
	*room = cs_quota_acquire(&fill->room, wanted) == 0 ? cs_quota_left(&fill->room) : 0;
	if (!keeps)
		return 0;
	/* The members need room before their shard gives up its own. */
	return total <= *room - *room / 8 ? total : *room / 2;
}

/* Takes shards up to that many bytes, but at least one. Returns their bytes. */
static int64_t fill_batch(struct batch *batch, size_t available, int64_t most)
{
	int64_t bytes = 0;

	while (batch->count < available &&
	       (batch->count == 0 || bytes + (int64_t)batch->items[batch->count].file.size <= most))
		bytes += (int64_t)batch->items[batch->count++].file.size;
	return bytes;
}

static int read_all(struct listing_sink *collector, struct shards *shards)
{
	struct progress progress;
	int64_t room, to_keep;
	int rc = 0;

	if (shards->count == 0)
		return 0;
	to_keep = claim_spool(collector->fill, (int64_t)shards_bytes(shards), &room);
	shards_start_progress(shards, &progress, collector->fill->request->progress_interval);
	for (size_t done = 0; rc == 0 && done < shards->count;) {
		struct batch batch = { collector, shards->items + done };
		int64_t bytes;

		batch.kept = to_keep > 0 && (int64_t)batch.items->file.size <= to_keep;
		bytes = fill_batch(&batch, shards->count - done,
				   MIN(BATCH_BYTES, batch.kept ? to_keep : room));
		to_keep -= batch.kept ? bytes : 0;
		room -= batch.kept ? bytes : 0;
		done += batch.count;
		rc = read_batch(&batch, &progress);
	}
	progress_stop(&progress);
	return rc;
}

static bool is_listed(uint64_t id, void *arg)
{
	const struct cs_shard *shard = shards_find(arg, id);

	return shard && !has_no_version(shard);
}

int list_shards(struct listing_sink *collector)
{
	const struct fill *fill = collector->fill;
	struct shards to_read = { 0 };
	int rc;

	shards_sort(&collector->shards);
	fill->result->has_shards = collector->shards.count > 0;
	if (!fill->result->has_shards &&
	    cs_definition_get(&fill->request->definition, CS_KEY_UNPACK, NULL))
		report("--unpack matches no file of '%s' (give one pattern each time, such as '*.tar'; --include must let the archives in)",
		       fill->address);
	rc = cs_spool_prune(&fill->spool, is_listed, &collector->shards);
	if (report_failed(rc, "write to the cache", fill->request->cache->dir) ||
	    collector->shards.count == 0)
		return rc;
	rc = add_unchanged(collector, &to_read) ?: read_all(collector, &to_read);
	shards_release(&to_read);
	return rc;
}
