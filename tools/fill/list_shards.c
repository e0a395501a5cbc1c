/*
 * Lists the members of shards. Those of an unchanged shard are copied from the old index. Any other
 * shard is downloaded into the spool and read. If there is room, it stays there until its members
 * have been stored, so that the source is read only once.
 */
#include <stdlib.h>
#include <unistd.h>

#include "cachestore/host/read/digest_tag.h"
#include "cachestore/read/index_query.h"
#include "cachestore/space/shard_budget.h"
#include "cachestore/write/missing_members.h"
#include "tools/archive/extract.h"
#include "tools/fill/list.h"
#include "tools/ingest/budget.h"
#include "tools/listing/filter.h"
#include "tools/util/digest.h"
#include "tools/util/report.h"
#include "tools/util/threads.h"

/* As a shard's count of members, this says that the old index is of no use for it. */
#define MUST_READ UINT64_MAX

/*
 * The source marks no version of such a shard, so only its bytes can tell whether it has changed.
 */
static bool has_no_version(const struct cs_shard *shard)
{
	return shard->file.nlink == 0 && !source_has_version(&shard->file);
}

/*
 * Counts the members that the old index has of each shard. A shard must be read again if the
 * filters now leave out any of them.
 */
static int count_old_members(const struct list_input *in, struct shards *shards)
{
	const struct cs_definition *definition = &in->request->definition;
	const bool is_root = in->source->archive != NULL;
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc;

	if (!in->old_index || !cs_shard_any(in->old_index))
		return 0;
	for (rc = cs_scan_all(&scan, in->old_index); rc > 0; rc = cs_scan_next(&scan)) {
		struct cs_shard *shard = shards_find(shards, scan.entry.shard);
		const bool is_dir = S_ISDIR(scan.entry.mode);

		if (!shard || shard->members == MUST_READ)
			continue;
		if (cs_scan_path(&scan, path) < 0 ||
		    filter_judge_whole(definition, is_root, path, is_dir) == FILTER_DROP)
			shard->members = MUST_READ;
		else if (!is_dir)
			shard->members++;
	}
	return rc;
}

/* Takes over what the old index recorded of a shard if that still holds, and returns whether so. */
static bool reuse_old_record(const struct cs_index *old, struct cs_shard *shard, uint64_t filters)
{
	struct cs_shard record;
	char path[PATH_MAX];

	if (!old || has_no_version(shard) || cs_shard_find(old, shard->id, &record, path) != 0)
		return false;
	/* A member that lost its name to another file is not in the index, but may get it back. */
	if (record.members != shard->members)
		return false;
	/* Members that the old filters left out may pass the new ones. */
	if (record.filters != 0 && record.filters != filters)
		return false;
	shard->filters = record.filters;
	return true;
}

/* Gives each shard its count of members, or MUST_READ. */
static int find_unchanged(const struct list_input *in, struct shards *shards)
{
	const uint64_t filters =
		extract_filter_hash(&in->request->definition, in->source->archive != NULL);
	const int rc = count_old_members(in, shards);

	for (size_t i = 0; i < shards->count; i++)
		if (!reuse_old_record(in->old_index, &shards->items[i], filters))
			shards->items[i].members = MUST_READ;
	return rc;
}

static int copy_old_members(struct listing_sink *sink, const struct cs_index *old)
{
	char path[PATH_MAX];
	struct cs_scan scan;
	int rc;

	for (rc = cs_scan_all(&scan, old); rc > 0; rc = cs_scan_next(&scan)) {
		const struct cs_shard *shard = shards_find(&sink->shards, scan.entry.shard);

		if (!shard || shard->members == MUST_READ)
			continue;
		rc = cs_scan_path(&scan, path);
		if (rc == 0)
			rc = sink->base.add_member(&sink->base, path, &scan.entry);
		if (rc < 0)
			break;
	}
	return rc;
}

/* Lists the shards that have not changed, and puts the others in `to_read`. */
static int add_unchanged(const struct list_input *in, struct listing_sink *sink,
			 struct shards *to_read)
{
	struct shards *shards = &sink->shards;
	int rc = find_unchanged(in, shards);

	for (size_t i = 0; rc == 0 && i < shards->count; i++) {
		const struct cs_shard *shard = &shards->items[i];

		if (shard->members == MUST_READ)
			rc = shards_add(to_read, shard);
		else
			rc = listing_sink_add_shard(sink, shard);
	}
	if (rc == 0 && to_read->count < shards->count)
		rc = copy_old_members(sink, in->old_index);
	if (!sink->base.failed)
		report_failed(rc, "read the last index in", in->request->cache->dir);
	return rc;
}

/* Lists a batch of shards that are in the spool, on several threads. */
struct batch_reader {
	const struct list_input *in;
	struct listing_sink *sink;
	const struct cs_spool *spool;
	struct cs_shard_batch batch;
	atomic_size_t next; /* the first shard that no thread has taken */
	atomic_int error;
};

static int list_members(const struct batch_reader *reader, struct cs_shard *shard)
{
	const struct list_input *in = reader->in;
	struct extract extract = {
		.rules = &in->request->definition,
		.shard = shard,
		.fd = cs_spool_open(reader->spool, shard),
		.is_root = in->source->archive != NULL,
		.sink = &reader->sink->base,
	};
	int rc;

	if (report_failed(extract.fd, "read the copy of an archive in", in->request->cache->dir))
		return extract.fd;
	rc = extract_walk(&extract);
	close(extract.fd);
	if (*extract.why)
		report("cannot unpack '%s/%s': %s", in->source->source->name, shard->path,
		       extract.why);
	if (*extract.why || !reader->batch.kept)
		cs_spool_remove(reader->spool, shard->id);
	if (rc != 0)
		return rc;
	shard->members = extract.members;
	shard->filters = extract.filtered ? extract_filter_hash(extract.rules, extract.is_root) : 0;
	return listing_sink_add_shard(reader->sink, shard);
}

/* Gives a shard in the spool the digest of its bytes as its version, and so another id. */
static int use_digest_as_version(const struct batch_reader *reader, struct cs_shard *shard,
				 char tag[CS_DIGEST_TAG_LENGTH])
{
	const uint64_t old_id = shard->id;
	struct digest digest;
	const int rc = digest_file(&digest, cs_spool_open(reader->spool, shard));

	if (rc != 0)
		return rc;
	cs_digest_tag_set(&shard->file, tag, digest_value(&digest));
	shard->id = cs_shard_id(shard->path, &shard->file, reader->sink->naming_hash);
	return cs_spool_rename(reader->spool, old_id, shard->id);
}

/* This works on a copy of the shard, which may get another id and version. */
static int list_shard(const struct batch_reader *reader, struct cs_shard shard)
{
	char tag[CS_DIGEST_TAG_LENGTH];
	int rc = 0;

	if (has_no_version(&shard))
		rc = use_digest_as_version(reader, &shard, tag);
	if (report_failed(rc, "read the copy of an archive in", reader->in->request->cache->dir))
		return rc;
	return list_members(reader, &shard);
}

static void *run_worker(void *arg)
{
	struct batch_reader *reader = arg;

	while (reader->error == 0) {
		const size_t i = reader->next++;
		int rc;

		if (i >= reader->batch.count)
			break;
		rc = list_shard(reader, reader->batch.shards[i]);
		if (rc < 0)
			reader->error = rc;
	}
	return NULL;
}

/* Downloads the batch and lists it. Returns SOURCE_CHANGED, and sets `changed`, if shards have. */
static int read_batch(struct batch_reader *reader, struct progress *progress, uint64_t *changed)
{
	const struct cs_shard_batch *batch = &reader->batch;
	struct engine_settings engine_settings = reader->in->engine_settings;
	struct engine_result result;
	int rc;

	engine_settings.progress = progress;
	engine_settings.all_or_nothing = true;
	rc = shards_download(reader->spool, batch->shards, batch->count, engine_settings, &result);
	if (report_failed(rc, "write to the cache", reader->in->request->cache->dir))
		return rc;
	if (result.gave_up || result.failed > 0)
		return -EIO;
	if (result.changed > 0) {
		*changed = result.changed;
		return SOURCE_CHANGED;
	}
	threads_run(threads_processors(), run_worker, reader);
	return reader->error;
}

static struct cs_listing_budget make_room_in_spool(const struct list_input *in, uint64_t bytes,
						   uint64_t *evicted_bytes)
{
	const struct fill_request *request = in->request;
	/* A shard is worth keeping only if this fill is about to store all its members. */
	const bool keeps = !request->index_only && !request->order.name;
	const uint64_t wanted = cs_listing_budget_wanted(bytes, keeps);
	struct cs_quota quota;

	cs_quota_init(&quota, in->dataset, in->old_index,
		      cs_limits_of(request->cache, &request->definition), in->write_lock);
	/* A mere comparison must not cost other datasets their files. */
	if (!request->differences)
		*evicted_bytes =
			budget_evict_others(&quota, wanted, fill_request_is_verbose(request));
	return cs_listing_budget_acquire(&quota, bytes, keeps);
}

static int read_shards(const struct list_input *in, const struct shards *shards,
		       const struct cs_spool *spool, struct listing_sink *sink,
		       struct list_shards_result *out)
{
	struct cs_listing_budget budget =
		make_room_in_spool(in, shards_bytes(shards), &out->evicted_bytes);
	struct progress progress;
	size_t done = 0;
	int rc = 0;

	shards_start_progress(shards, &progress, in->request->progress_interval);
	while (rc == 0 && done < shards->count) {
		struct batch_reader reader = { .in = in, .sink = sink, .spool = spool };

		reader.batch = cs_listing_budget_next_batch(&budget, &shards->items[done],
							    shards->count - done);
		done += reader.batch.count;
		rc = read_batch(&reader, &progress, &out->changed);
	}
	progress_stop(&progress);
	return rc;
}

/* Returns whether a copy that an earlier fill left in the spool is of a shard as it is now. */
static bool is_current(uint64_t id, void *shards)
{
	const struct cs_shard *shard = shards_find(shards, id);

	return shard && !has_no_version(shard);
}

int list_shards(const struct list_input *in, struct listing_sink *sink,
		struct list_shards_result *out)
{
	struct shards to_read = { 0 };
	struct cs_spool spool;
	int rc;

	shards_sort(&sink->shards);
	out->any = sink->shards.count > 0;
	if (!out->any && cs_definition_get(&in->request->definition, CS_KEY_UNPACK, NULL))
		report("--unpack matches no file of '%s' (give each --unpack one pattern, such as '*.tar'; any --include must also match the archives)",
		       in->source->address);

	cs_spool_init(&spool, in->dataset);
	rc = cs_spool_prune(&spool, is_current, &sink->shards);
	if (report_failed(rc, "write to the cache", in->request->cache->dir) || !out->any)
		return rc;

	rc = add_unchanged(in, sink, &to_read);
	if (rc == 0 && to_read.count > 0)
		rc = read_shards(in, &to_read, &spool, sink, out);
	shards_release(&to_read);
	return rc;
}
