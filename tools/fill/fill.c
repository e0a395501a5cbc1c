#include "tools/fill/fill.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/write/cache_admin.h"
#include "cachestore/write/dataset_file.h"
#include "cachestore/write/retired.h"
#include "cachestore/write/write_lock.h"
#include "tools/cluster/nodes.h"
#include "tools/dataset/check_paths.h"
#include "tools/fill/fetch.h"
#include "tools/fill/list.h"
#include "tools/fill/settings.h"
#include "tools/fill/sharing.h"
#include "tools/source/address.h"
#include "tools/source/link.h"
#include "tools/source/s3/s3.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

/* What a fill that succeeded leaves for identical ones that waited behind it. */
struct note {
	uint64_t request;
	struct timespec finished;
	struct cs_totals totals;
	uint64_t missing_files, missing_bytes;
	uint64_t peers, share_files, share_missing_files;
	enum cs_limit limit;
};

static uint64_t request_hash(const struct fill_request *request)
{
	return cs_hash(request->definition.text, request->definition.length,
		       request->force | request->index_only << 1 | request->no_list << 2 |
			       request->verify << 3 | request->follow << 4 |
			       (request->order.hash + request->cache_size) << 5);
}

/* Whether the hash says all that it asks for. */
static bool is_plain(const struct fill_request *request)
{
	return !request->only && !request->differences;
}

static bool adopt_result(const struct fill *fill, int lease)
{
	const struct timespec started = fill->started;
	struct note note;

	if (!cs_write_lock_read_note(lease, &note, sizeof(note)) ||
	    note.request != request_hash(fill->request) || note.finished.tv_sec < started.tv_sec ||
	    (note.finished.tv_sec == started.tv_sec && note.finished.tv_nsec < started.tv_nsec))
		return false;
	fill->result->totals = note.totals;
	fill->result->missing_files = note.missing_files;
	fill->result->missing_bytes = note.missing_bytes;
	fill->result->peers = note.peers;
	fill->result->share_files = note.share_files;
	fill->result->share_missing_files = note.share_missing_files;
	fill->result->limit = note.limit;
	fill->result->waited = fill->result->surveyed = true;
	return true;
}

static void leave_result(const struct fill *fill, int lease)
{
	struct note note = {
		.request = request_hash(fill->request),
		.totals = fill->result->totals,
		.missing_files = fill->result->missing_files,
		.missing_bytes = fill->result->missing_bytes,
		.peers = fill->result->peers,
		.share_files = fill->result->share_files,
		.share_missing_files = fill->result->share_missing_files,
		.limit = fill->result->limit,
	};

	clock_gettime(CLOCK_REALTIME, &note.finished);
	/* Without the note, those who wait find for themselves that nothing is left to do. */
	cs_write_lock_write_note(lease, &note, sizeof(note));
}

static bool follows_link(const struct fill *fill)
{
	char target[PATH_MAX];

	return link_follow(target, &fill->update.dataset.definition) &&
	       strcmp(target, fill->address) == 0;
}

static bool change_source(struct fill *fill, const char *known_source)
{
	const struct fill_request *request = fill->request;
	const bool link_has_moved = follows_link(fill);

	if (request->no_list || (!request->force && !link_has_moved)) {
		report("'%s' is already filled from '%s' (choose another prefix, or list the new source%s)",
		       fill->prefix, known_source, link_has_moved ? "" : " with --force");
		return false;
	}
	if (cs_pin_any(&fill->update.dataset)) {
		report("cannot replace the source of '%s': a job has it pinned (wait for that to end)",
		       fill->prefix);
		return false;
	}
	if (link_has_moved && request->progress_interval > 0)
		report("the source of '%s' now leads to '%s', and not '%s'; filling it afresh",
		       fill->prefix, fill->address, known_source);
	/* Sizes and times tell the versions of a file apart, but not the files of two sources. */
	return !report_failed(cs_update_start_afresh(&fill->update), "write to the cache",
			      request->cache->dir);
}

/* Of the published dataset, whose header may be damaged. */
static bool is_pinned(const struct cs_cache *cache, const char *name)
{
	struct cs_dataset dataset;

	return cs_dataset_read(&dataset, cache, name) != -ENOENT && cs_pin_any(&dataset);
}

static bool open_dataset(struct fill *fill)
{
	const struct fill_request *request = fill->request;
	struct cs_update *update = &fill->update;
	const char *known_source;

	if (report_failed(cs_update_open(update, request->cache, fill->prefix), "open the dataset",
			  fill->prefix))
		return false;
	if (update->staged && request->no_list) {
		report("cannot fill '%s' with --no-list: it has no %sindex (run a fill without it)",
		       fill->prefix, update->replacing ? "undamaged " : "");
		return false;
	}
	if (update->replacing && is_pinned(request->cache, update->dataset.name)) {
		report("cannot fill '%s' afresh while a job has it pinned, and it is damaged (try 'larder verify --repair', or wait for the job to end)",
		       fill->prefix);
		return false;
	}
	if (update->replacing)
		report("the index, header or pack counter of '%s' is damaged; filling it afresh",
		       fill->prefix);
	if (update->staged)
		return true;

	known_source = cs_definition_get(&update->dataset.definition, CS_KEY_SOURCE, NULL);
	return strcmp(known_source, fill->address) == 0 || request->differences ||
	       change_source(fill, known_source);
}

/* Without a listing, only the limits, the sharing, the pool and the way to a bucket may change. */
static bool publish_terms(struct fill *fill)
{
	static const char *const terms[] = { CS_KEY_MAX_SIZE,	   CS_KEY_MIN_FREE, CS_KEY_SHARE,
					     NODES_KEY_PEERS,	   NODES_KEY_NODE,  CS_KEY_NODES,
					     CS_KEY_SELF,	   S3_KEY_ENDPOINT, S3_KEY_UNSIGNED,
					     S3_KEY_REQUESTER_PAYS };
	struct cs_definition definition = fill->update.dataset.definition;
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < sizeof(terms) / sizeof(*terms); i++)
		rc = cs_definition_replace(
			&definition, terms[i],
			cs_definition_get(&fill->request->definition, terms[i], NULL));
	return !report_failed(rc ?: sharing_publish(fill, &definition), "write to the cache",
			      fill->request->cache->dir);
}

/* `before` is emptied once it has been compared with what was published. */
static bool list_and_fetch(struct fill *fill, struct cs_definition *before)
{
	const bool lists = !fill->request->no_list;

	for (fill->last_round = !lists || fill->request->follow;; fill->last_round = true) {
		bool listed;

		fill->changed = 0;
		listed = lists ? list_and_publish(fill) : publish_terms(fill);
		if (listed) {
			settings_report_dropped(before, &fill->update.dataset.definition,
						fill->request->by_prefix);
			before->length = 0;
		}
		if (listed ? !reclaim_and_fetch(fill) : fill->changed == 0)
			return false;
		if (fill->changed == 0)
			return fill->result->failed_files == 0;
		report("%s changed during the fill%s; listing again",
		       text_count(fill->changed, "file").text,
		       cs_definition_get(&fill->request->definition, SOURCE_KEY_MANIFEST, NULL)
			       ? ", or did not match the manifest"
			       : "");
	}
}

static const char *endpoint_of(const struct cs_definition *definition)
{
	return cs_definition_get(definition, S3_KEY_ENDPOINT, NULL) ?: "";
}

static bool work(struct fill *fill, const char *name)
{
	const struct source_tuning *tuning = &fill->request->tuning;
	const uint64_t identity = source_identity(&fill->request->definition);
	const char *cache = fill->request->cache->dir;
	struct cs_dataset before;
	unsigned jobs;
	bool done;

	if (cs_dataset_read(&before, fill->request->cache, name) < 0)
		before.definition.length = 0;
	if (!open_dataset(fill))
		return false;
	fill->source->proven =
		!fill->update.staged && strcmp(endpoint_of(&fill->update.dataset.definition),
					       endpoint_of(&fill->request->definition)) == 0;
	fill->source->measures_again = fill->request->measures_again;
	cs_spool_init(&fill->spool, &fill->update.dataset);
	jobs = tuning->jobs ?: tuner_recall(cache, identity) ?: fill->source->first_jobs;
	tuner_init(&fill->tuner, jobs, fill->source->most_jobs,
		   tuning->jobs || fill->source->batch);
	fill->result->first_jobs = fill->tuner.jobs;
	if (fill->request->differences)
		return list_and_compare(fill);
	done = list_and_fetch(fill, &before.definition);
	fill->result->jobs = fill->tuner.best;
	if (done && fill->tuner.informed && tuning->max_rate == 0)
		tuner_remember(cache, identity, fill->tuner.best);
	return done;
}

bool fill_may_write(const char *cache, const char *name, const char *prefix)
{
	const uid_t owner = cs_cache_owner_of(cache, name);

	if (owner != geteuid())
		report("cannot write to '%s' in the cache '%s': it belongs to user %u (run this as "
		       "that user, or name another cache)",
		       prefix, cache, owner);
	return owner == geteuid();
}

static bool work_or_wait(struct fill *fill)
{
	const char *cache = fill->request->cache->dir;
	char name[CS_NAME_MAX];
	bool contended, done;
	int lease;

	cs_cache_name_of(name, fill->prefix);
	if (!fill_may_write(cache, name, fill->prefix))
		return false;
	fill->purpose = (uint32_t)request_hash(fill->request);
	lease = cs_write_lock_try(cache, name);
	contended = lease == -EWOULDBLOCK;
	if (contended) {
		if (fill->request->progress_interval > 0)
			report("waiting for another fill of '%s'", fill->prefix);
		lease = cs_write_lock_wait(cache, name, fill->purpose);
	}
	if (report_failed(lease, "write to the cache", cache))
		return false;
	done = contended && is_plain(fill->request) && adopt_result(fill, lease);
	if (!done) {
		fill->lease = lease;
		done = work(fill, name);
		cs_update_close(&fill->update);
		if (done && is_plain(fill->request))
			leave_result(fill, lease);
	}
	close(lease);
	return done;
}

static bool prepare_cache(const struct cs_cache *cache, int64_t size)
{
	int rc = cs_cache_prepare(cache->dir)
			 ?: size < 0 ? 0
				     : cs_cache_set_limit(cache->dir, size);

	if (rc == -EEXIST)
		report("cannot use '%s' as a cache: it holds a file called 'cache' that is not "
		       "Larder's (choose another directory)",
		       cache->dir);
	else if (rc == -EACCES || rc == -EROFS || rc == -EPERM || rc == -ENOTDIR)
		report("cannot write to the cache '%s': %s (name a directory of your own with "
		       "--cache or LARDER_CACHE)",
		       cache->dir, cs_strerror(rc));
	else
		report_failed(rc, "use the cache", cache->dir);

	for (unsigned drive = 1; rc == 0 && drive < cache->drive_count; drive++) {
		const int drive_rc = cs_cache_prepare_drive(cache->drives[drive]);

		if (drive_rc < 0)
			report("going on without the drive '%s': %s", cache->drives[drive],
			       cs_strerror(drive_rc));
	}
	return rc == 0;
}

bool fill_run(const struct fill_request *request, struct fill_result *out)
{
	struct fill fill = {
		.request = request,
		.result = out,
		.prefix = cs_definition_get(&request->definition, CS_KEY_PREFIX, NULL),
		.address = cs_definition_get(&request->definition, CS_KEY_SOURCE, NULL),
	};
	char tree[PATH_MAX], name[PATH_MAX];
	bool done;

	*out = (struct fill_result){ 0 };
	clock_gettime(CLOCK_REALTIME, &fill.started);
	fill.archive = address_split(fill.address, tree, name);
	if (source_open(&fill.source, tree, &request->definition, &request->tuning) < 0)
		return false;
	fill.peers = peers_open(&request->definition, request->tuning.peer_timeout);
	done = prepare_cache(request->cache, request->cache_size) && work_or_wait(&fill);
	peers_close(fill.peers);

	if (done)
		check_paths_for_sharing(request->cache, &request->definition);
	out->engine = fill.source->engine;
	out->retries = fill.source->retries;
	out->replaced_connections = fill.source->replaced_connections;
	source_close(fill.source);
	return done;
}
