#include "tools/fill/engine.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/hash.h"
#include "cachestore/large.h"
#include "tools/fill/store.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

#define RANGE_SIZE (4 * (size_t)CS_CHECKSUM_BLOCK)
#define IN_FLIGHT_BYTES_MAX ((size_t)256 << 20)
#define DELAYED_MAX 1024
/* When this many files in a row have used up their retries, it is the source that is down. */
#define FAILURES_IN_A_ROW_MAX 1000

/* A file that is being fetched. */
struct item {
	struct cs_entry entry;
	struct store_draft *draft; /* if it is large */
	uint64_t next_offset;	   /* of the first range not yet handed out */
	atomic_uint refs;	   /* one for each request, and one until all are handed out */
	atomic_int error;
	char path[];
};

struct request {
	struct fetch fetch;
	struct item *item;
	unsigned failures;
	double due;
	struct request *next;
	char data[];
};

struct engine {
	struct feed feed;
	const struct engine_job *job;
	struct store *store;
	_Atomic uint64_t failed, changed;
	atomic_uint failures_in_a_row;
	atomic_int cache_error;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	struct cs_scan scan;
	int scanning;		 /* the scan's latest result */
	struct item *current;	 /* has ranges left to hand out */
	struct request *delayed; /* to be retried, soonest first */
	unsigned delayed_count;
	size_t in_flight_bytes; /* of all requests, delayed ones too */
};

static void note_cache_error(struct engine *engine, int rc)
{
	int none = 0;

	if (rc < 0)
		atomic_compare_exchange_strong(&engine->cache_error, &none, rc);
}

static bool is_stopping(const struct engine *engine)
{
	return engine->cache_error || engine->failures_in_a_row >= FAILURES_IN_A_ROW_MAX;
}

static void note_outcome(struct engine *engine, const struct item *item, int rc)
{
	const struct engine_job *job = engine->job;

	if (rc == SOURCE_CHANGED && !job->changes_are_failures) {
		engine->changed++;
	} else if (rc < 0) {
		engine->failed++;
		report("cannot fetch '%s/%s': %s", job->source_name, item->path,
		       rc == SOURCE_CHANGED
			       ? "it changed or was deleted after it was listed (run the fill again)"
			       : cs_strerror(rc));
	}
	if (source_error_is_passing(rc))
		engine->failures_in_a_row++;
	else if (engine->failures_in_a_row > 0 && !is_stopping(engine))
		engine->failures_in_a_row = 0;
	job->progress->files++;
}

static void item_put(struct engine *engine, struct item *item)
{
	bool whole;

	if (--item->refs > 0)
		return;
	whole = !item->error && item->next_offset == item->entry.size && !engine->cache_error;
	if (item->draft)
		note_cache_error(engine, store_draft_end(engine->store, item->draft, whole));
	if (whole || item->error)
		note_outcome(engine, item, item->error);
	free(item);
}

static int item_open(struct engine *engine)
{
	char path[PATH_MAX];
	int rc = cs_scan_path(&engine->scan, path);
	struct item *item = rc < 0 ? NULL : malloc(sizeof(*item) + strlen(path) + 1);

	if (!item)
		return rc < 0 ? rc : -ENOMEM;
	*item = (struct item){ .entry = engine->scan.entry, .refs = 1 };
	stpcpy(item->path, path);
	if (item->entry.size >= CS_LARGE_MIN)
		rc = store_draft_begin(engine->store, &item->draft, &item->entry);
	if (rc < 0)
		free(item);
	else
		engine->current = item;
	return rc;
}

static bool is_missing(const struct engine *engine, const struct cs_entry *entry)
{
	struct cs_slot slot;

	return cs_entry_has_bytes(entry) &&
	       cs_slots_get(engine->job->slots, entry->id, &slot) == 0 && slot.pack == CS_PACK_NONE;
}

/* Returns the file to take the next range from, or NULL if there will be no more. */
static struct item *current_item(struct engine *engine)
{
	if (engine->current && (engine->current->error || is_stopping(engine))) {
		item_put(engine, engine->current);
		engine->current = NULL;
	}
	while (!engine->current && engine->scanning > 0 && !is_stopping(engine)) {
		if (is_missing(engine, &engine->scan.entry))
			note_cache_error(engine, item_open(engine));
		engine->scanning = cs_scan_next(&engine->scan);
	}
	note_cache_error(engine, engine->scanning);
	return engine->current;
}

static struct request *fresh_request(struct engine *engine)
{
	struct item *item = current_item(engine);
	struct request *request;
	size_t length;

	if (!item)
		return NULL;
	length = MIN(item->entry.size - item->next_offset, RANGE_SIZE);
	request = malloc(sizeof(*request) + length);
	if (!request) {
		note_cache_error(engine, -ENOMEM);
		current_item(engine);
		return NULL;
	}
	*request = (struct request){
		.fetch = { item->path, item->entry, item->next_offset, length, request->data },
		.item = item,
	};
	engine->in_flight_bytes += length;
	item->next_offset += length;
	if (item->next_offset == item->entry.size)
		engine->current = NULL; /* its reference goes with the last request */
	else
		item->refs++;
	return request;
}

static struct request *next_request(struct engine *engine)
{
	struct request *request = engine->delayed;

	if (request && (request->due <= clock_now() || is_stopping(engine))) {
		engine->delayed = request->next;
		engine->delayed_count--;
		return request;
	}
	if (engine->in_flight_bytes >= IN_FLIGHT_BYTES_MAX || engine->delayed_count >= DELAYED_MAX)
		return NULL;
	return fresh_request(engine);
}

static struct fetch *take(struct feed *feed, bool wait)
{
	struct engine *engine = (struct engine *)feed;
	struct request *request;

	pthread_mutex_lock(&engine->lock);
	while (!(request = next_request(engine)) && wait && engine->in_flight_bytes > 0) {
		if (engine->delayed)
			clock_wait_until(&engine->wake, &engine->lock, engine->delayed->due);
		else
			pthread_cond_wait(&engine->wake, &engine->lock);
	}
	/* Each waiter wakes the next, so that they all see the end, or work that has freed up. */
	if (request || wait)
		pthread_cond_signal(&engine->wake);
	pthread_mutex_unlock(&engine->lock);
	return request ? &request->fetch : NULL;
}

static void delay(struct engine *engine, struct request *request)
{
	struct request **link = &engine->delayed;

	request->due = clock_now() + clock_backoff(++request->failures);
	pthread_mutex_lock(&engine->lock);
	while (*link && (*link)->due < request->due)
		link = &(*link)->next;
	request->next = *link;
	*link = request;
	engine->delayed_count++;
	pthread_cond_signal(&engine->wake);
	pthread_mutex_unlock(&engine->lock);
}

static void give(struct feed *feed, struct fetch *fetch, int rc)
{
	struct engine *engine = (struct engine *)feed;
	struct request *request = (struct request *)fetch;
	struct item *item = request->item;

	if (source_error_is_passing(rc) && request->failures < engine->job->retries &&
	    !is_stopping(engine)) {
		delay(engine, request);
		return;
	}
	if (rc < 0)
		item->error = rc;
	else if (item->draft)
		note_cache_error(engine, store_draft_put(engine->store, item->draft, fetch));
	else
		note_cache_error(engine, store_put(engine->store, fetch));
	engine->job->progress->bytes += fetch->length;
	item_put(engine, item);

	pthread_mutex_lock(&engine->lock);
	engine->in_flight_bytes -= fetch->length;
	pthread_mutex_unlock(&engine->lock);
	free(request);
}

int engine_run(const struct engine_job *job, struct engine_result *out)
{
	struct engine engine = {
		.feed = { take, give },
		.job = job,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	int rc = store_open(&engine.store, job->slots, job->index->totals.bytes);

	*out = (struct engine_result){ 0 };
	if (rc < 0)
		return rc;
	engine.scanning = cs_scan_all(&engine.scan, job->index);
	job->source->fetch(job->source, &engine.feed);
	if (engine.failures_in_a_row >= FAILURES_IN_A_ROW_MAX)
		report("giving up on '%s' after %d failures in a row (is it still mounted?)",
		       job->source_name, FAILURES_IN_A_ROW_MAX);

	note_cache_error(&engine, store_close(engine.store, &out->files, &out->bytes));
	out->failed = engine.failed;
	out->changed = engine.changed;
	return engine.cache_error;
}
