#include "tools/transfer/engine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/digest_tag.h"
#include "cachestore/host/read/large.h"
#include "cachestore/write/large_writer.h"
#include "tools/transfer/engine_internal.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

/* Counts and reports the engine's failures, and decides when the source as a whole is down. */

/* When this many files in a row have used up their retries, it is the source that is down. */
#define FAILURES_IN_A_ROW_MAX 1000

void engine_note_error(struct engine *engine, int rc)
{
	int none = 0;

	if (rc < 0)
		atomic_compare_exchange_strong(&engine->error, &none, rc);
}

bool engine_is_stopping(const struct engine *engine)
{
	return engine->error || engine->gave_up || engine->had_enough;
}

void engine_give_up(struct engine *engine, const char *when, const char *why)
{
	bool was_reported;

	if (engine->job->stall_timeout > 0)
		return;
	was_reported = atomic_exchange(&engine->gave_up, true);
	if (!was_reported)
		report("giving up on '%s'%s: %s", engine->job->source->name, when, why);
}

static const char *failure_reason(const struct fetch *fetch, int rc)
{
	if (*fetch->why)
		return fetch->why;
	if (rc != SOURCE_CHANGED)
		return cs_strerror(rc);
	if (fetch->entry.flags & CS_ENTRY_DECLARED)
		return "it is not there, or is not as the manifest says";
	return "it changed or was deleted after it was listed (run the fill again)";
}

/* A permanent error, such as a refusal, concerns one file and shows that the source is up. */
static bool may_be_outage(const struct engine *engine, int rc)
{
	if (source_error_is_transient(rc))
		return true;
	return engine->job->unproven && !engine->has_succeeded;
}

void engine_note_failed_transfer(struct engine *engine, const struct engine_request *request,
				 int rc)
{
	const struct engine_job *job = engine->job;
	const char *reason = failure_reason(&request->fetch, rc);

	if (request->transfer->why) {
		snprintf(request->transfer->why, SOURCE_WHY_MAX, "%s", reason);
	} else if (rc == SOURCE_CHANGED && !job->changes_are_failures) {
		engine->changed++;
	} else {
		engine->failed++;
		report("cannot %s '%s/%s': %s", job->describes ? "find" : "fetch",
		       job->source->name, request->fetch.path, reason);
	}
	if (job->all_or_nothing && rc != SOURCE_CHANGED)
		engine->gave_up = true;

	if (!may_be_outage(engine, rc))
		engine->failures_in_a_row = 0;
	else if (++engine->failures_in_a_row >= FAILURES_IN_A_ROW_MAX)
		engine_give_up(engine, " after 1000 failures in a row", reason);
}

/*
 * One bad file must not end the run. So the failures have to be more than two files could have by
 * themselves, and to last longer than one file's attempts could take.
 */
void engine_note_failed_attempt(struct engine *engine, const struct engine_request *request,
				double now)
{
	const struct source_tuning *tuning = engine->job->tuning;
	const unsigned attempts_per_file = tuning->retries + 1;

	engine->failed_attempts++;
	if (engine->failed_attempts > 2 * attempts_per_file &&
	    now > engine->last_success + attempts_per_file * tuning->timeout)
		engine_give_up(engine, ", since every request fails",
			       failure_reason(&request->fetch, -EIO));
}

/*
 * Takes transfers from the caller's queue, one at a time, and splits each into requests. A small
 * file is one request, and a large one is a request for each range.
 */

void engine_release_transfer(struct engine *engine, struct transfer *transfer)
{
	const struct engine_job *job = engine->job;
	bool is_whole;

	if (--transfer->refs > 0)
		return;
	if (job->progress)
		job->progress->files++;
	is_whole = !transfer->error && transfer->received == transfer->length && !engine->error;
	engine_note_error(engine, job->orders->end(job->orders, transfer, is_whole));
}

bool engine_expects_transfers(const struct engine *engine)
{
	return !engine->is_exhausted && !engine_is_stopping(engine);
}

static struct transfer *next_transfer(struct engine *engine)
{
	const struct engine_job *job = engine->job;
	struct transfer *transfer = NULL;
	const int rc = job->orders->next(job->orders, &transfer);

	engine_note_error(engine, rc);
	engine->is_exhausted = rc <= 0;
	if (rc == TRANSFERS_ENOUGH)
		engine->had_enough = true;
	if (rc != TRANSFERS_READY)
		return NULL;
	transfer->refs = 1; /* for `engine->current` */
	transfer->deadline = clock_now() + job->stall_timeout;
	return transfer;
}

/* Stops splitting the current transfer if its remaining ranges are not wanted. */
static void drop_unwanted_transfer(struct engine *engine)
{
	struct transfer *transfer = engine->current;

	if (!transfer)
		return;
	if (transfer->error || transfer->taken_over || engine_is_stopping(engine)) {
		engine_release_transfer(engine, transfer);
		engine->current = NULL;
	}
}

struct transfer *engine_current_transfer(struct engine *engine)
{
	drop_unwanted_transfer(engine);
	if (!engine->current && engine_expects_transfers(engine))
		engine->current = next_transfer(engine);
	return engine->current;
}

static uint64_t next_range_length(const struct engine_job *job, const struct transfer *transfer)
{
	uint64_t limit = job->source->range_max;

	/* A file whose version is a digest can be checked only if it is read from start to end. */
	if (transfer->length < CS_LARGE_MIN || cs_digest_tag_is_on(&transfer->file))
		return transfer->length;
	if (job->tuning->max_rate > 0 && limit != SOURCE_NO_RANGES) {
		const uint64_t burst = (uint64_t)(job->tuning->max_rate * ENGINE_BURST_SECONDS);

		limit = MIN(limit, roundup(burst + 1, CS_CHECKSUM_BLOCK));
	}
	return MIN(transfer->length - transfer->requested, limit);
}

static size_t buffer_size(const struct engine_job *job, const struct transfer *transfer,
			  uint64_t range_length)
{
	const bool is_streamed = job->source->streams || cs_digest_tag_is_on(&transfer->file);

	/* A streamed range passes through the buffer one block at a time; see engine_spill(). */
	if (is_streamed && transfer->length >= CS_LARGE_MIN)
		return CS_CHECKSUM_BLOCK;
	/* A description has no bytes, but the source puts the file's tag in the buffer. */
	if (range_length == 0)
		return CS_TAG_MAX + 1;
	return range_length;
}

static struct engine_request *create_request(const struct engine_job *job,
					     struct transfer *transfer)
{
	const uint64_t length = next_range_length(job, transfer);
	const size_t size = buffer_size(job, transfer, length);
	/* A large file may be written straight from the buffer, with O_DIRECT. */
	const size_t alignment = transfer->length >= CS_LARGE_MIN ? CS_LARGE_ALIGNMENT : 1;
	struct engine_request *request = malloc(sizeof(*request) + size + alignment - 1);
	size_t padding;

	if (!request)
		return NULL;
	padding = -(uintptr_t)request->buffer % alignment;
	*request = (struct engine_request){
		.fetch = {
			.path = transfer->path,
			.entry = transfer->file,
			.offset = transfer->offset + transfer->requested,
			.length = length,
			.data = request->buffer + padding,
			.room = size,
			.describe = job->describes,
			.seen = &transfer->seen,
		},
		.transfer = transfer,
	};
	if (peers_own(job->peers, transfer->named))
		request->fetch.named = transfer->named;
	return request;
}

struct engine_request *engine_new_request(struct engine *engine)
{
	struct transfer *transfer = engine_current_transfer(engine);
	struct engine_request *request;

	if (!transfer)
		return NULL;
	request = create_request(engine->job, transfer);
	if (!request) {
		engine_note_error(engine, -ENOMEM);
		drop_unwanted_transfer(engine);
		return NULL;
	}
	engine->buffered += request->fetch.room;
	transfer->requested += request->fetch.length;
	if (transfer->requested == transfer->length)
		engine->current = NULL; /* its reference passes to this last request */
	else
		transfer->refs++;
	return request;
}

/*
 * Decides which request starts next, and makes the source's threads wait while none may. A delayed
 * request that is due goes before a new one. The limits are on the number of active requests, on
 * the memory in their buffers, and on the rate in bytes.
 */

/* No new request is made while either of these is reached. */
#define BUFFERED_BYTES_MAX ((size_t)512 << 20)
#define DELAYED_MAX 1024

void engine_delay(struct engine *engine, struct engine_request *request, double due)
{
	struct engine_request **link = &engine->delayed;

	request->due = due;
	while (*link && (*link)->due <= due)
		link = &(*link)->next_delayed;
	request->next_delayed = *link;
	*link = request;
	engine->delayed_count++;
	/* A waiting thread has to work out its timeout again. */
	pthread_cond_signal(&engine->wake);
}

static struct engine_request *pop_delayed(struct engine *engine)
{
	struct engine_request *request = engine->delayed;

	engine->delayed = request->next_delayed;
	engine->delayed_count--;
	return request;
}

static void cancel_delayed(struct engine *engine)
{
	while (engine->delayed) {
		struct engine_request *request = pop_delayed(engine);

		request->transfer->error = -ECANCELED;
		engine_release_transfer(engine, request->transfer);
		engine->buffered -= request->fetch.room;
		free(request);
	}
}

double engine_charge(struct engine *engine, const struct engine_request *request, double now)
{
	const double seconds = (double)request->fetch.length / engine->job->tuning->max_rate;

	engine->paid_until = MAX(engine->paid_until, now - ENGINE_BURST_SECONDS) + seconds;
	return engine->paid_until;
}

static bool goes_to_peer(const struct engine_request *request)
{
	return request->fetch.named.path != NULL;
}

/*
 * A request waits until the rate limit allows all of its bytes, so that the limit holds at every
 * moment. A request for a peer is charged only if it falls back to the source, and must not wait
 * behind those that are charged. So in a pool, new requests are made even while the limit is met.
 */
static struct engine_request *new_request_within_rate(struct engine *engine)
{
	const double now = clock_now();
	struct engine_request *request;
	double due;

	if (engine->paid_until > now && !engine->job->peers)
		return NULL;
	request = engine_new_request(engine);
	if (!request || goes_to_peer(request))
		return request;
	due = engine_charge(engine, request, now);
	if (due <= now)
		return request;
	engine_delay(engine, request, due);
	return NULL;
}

static bool may_start_another(const struct engine *engine)
{
	return engine->active_count < engine->requests.jobs;
}

/* Returns a request that may start at once, or NULL. */
static struct engine_request *next_request(struct engine *engine)
{
	struct engine_request *request;

	if (engine_is_stopping(engine)) {
		cancel_delayed(engine);
		engine_current_transfer(engine); /* this releases it, and takes no other */
		return NULL;
	}
	if (!may_start_another(engine))
		return NULL;
	if (engine->delayed && engine->delayed->due <= clock_now())
		return pop_delayed(engine);
	if (engine->buffered >= BUFFERED_BYTES_MAX || engine->delayed_count >= DELAYED_MAX)
		return NULL;

	if (engine->job->tuning->max_rate > 0)
		request = new_request_within_rate(engine);
	else
		request = engine_new_request(engine);
	/* If the queue has just said that it has had enough, nobody should wait for a retry. */
	if (engine->had_enough)
		cancel_delayed(engine);
	return request;
}

/* Waits for a wakeup, for a delayed request to be due, or for the time to poll the queue. */
static void wait_for_work(struct engine *engine)
{
	const double poll_seconds = engine->job->poll_seconds;
	/* One thread that polls is enough. */
	const bool polls =
		poll_seconds > 0 && engine_expects_transfers(engine) && !engine->is_polling;
	double due = INFINITY;

	if (polls) {
		engine->is_polling = true;
		due = clock_now() + poll_seconds;
	}
	if (engine->delayed && may_start_another(engine))
		due = MIN(due, engine->delayed->due);

	if (isinf(due))
		pthread_cond_wait(&engine->wake, &engine->lock);
	else
		clock_wait_until(&engine->wake, &engine->lock, due);
	if (polls)
		engine->is_polling = false;
}

/* Every request has a buffer, so with none buffered, no request is left that could be retried. */
static bool is_finished(const struct engine *engine)
{
	return engine->buffered == 0 && !engine_expects_transfers(engine);
}

static void begin_attempt(struct engine *engine, struct engine_request *request)
{
	engine->active_count++;
	request->tuner_round = engine->job->tuner->round;
	request->is_with_peer = goes_to_peer(request);
	request->fetch.why[0] = '\0';
	request->fetch.retry_after = 0;
}

/* Each thread that leaves wakes the next, so that all of them see new work, or the end. */
static struct engine_request *take_request(struct engine *engine, bool wait)
{
	struct engine_request *request;

	pthread_mutex_lock(&engine->lock);
	request = next_request(engine);
	while (!request && wait && !is_finished(engine)) {
		wait_for_work(engine);
		request = next_request(engine);
	}
	if (request) {
		begin_attempt(engine, request);
		if (may_start_another(engine))
			pthread_cond_signal(&engine->wake);
	} else if (wait) {
		pthread_cond_signal(&engine->wake);
	}
	pthread_mutex_unlock(&engine->lock);
	return request;
}

/* The source's thread passes on the requests that are for peers, until it gets one for itself. */
struct fetch *engine_take(struct request_queue *requests, bool wait)
{
	struct engine *engine = (struct engine *)requests;

	for (;;) {
		struct engine_request *request = take_request(engine, wait);

		if (!request)
			return NULL;
		if (!request->is_with_peer)
			return &request->fetch;
		peers_fetch(engine->job->peers, requests, &request->fetch);
	}
}

/* An idle thread of the source waits on the condition, and a busy event loop on the descriptor. */
void engine_wake_locked(struct engine *engine)
{
	pthread_cond_signal(&engine->wake);
	if (engine->requests.bell)
		eventfd_write(engine->requests.bell, 1);
}

/*
 * Takes the results of requests from the source and the peers. Bytes go to the caller's queue, a
 * transient failure is scheduled for a retry, and the tuner is told of both.
 */

#define NO_RETRY (-1.0) /* in place of a pause, as from source_retry_pause() */

unsigned engine_request_limit(const struct engine_job *job, unsigned jobs)
{
	return jobs * MAX(job->source->batch, 1);
}

/* Tells the tuner of an event, and applies its new limit. Call with the lock. */
static void note_event(struct engine *engine, const struct engine_request *request,
		       enum tuner_event event, uint64_t bytes)
{
	struct tuner *tuner = engine->job->tuner;
	const double now = clock_now();
	unsigned limit;

	tuner_note(tuner, now, request->tuner_round, event, bytes);
	limit = engine_request_limit(engine->job, tuner->jobs);
	if (limit > engine->requests.jobs)
		pthread_cond_signal(&engine->wake);
	engine->requests.jobs = limit;

	if (tuner_is_failure(event)) {
		engine_note_failed_attempt(engine, request, now);
	} else {
		engine->last_success = now;
		engine->failed_attempts = 0;
	}
}

/* Passes the first `length` bytes of the request's buffer to the caller's queue. */
static void deliver_bytes(struct engine *engine, struct engine_request *request, size_t length)
{
	const struct engine_job *job = engine->job;
	const struct fetch *fetch = &request->fetch;
	struct transfer *transfer = request->transfer;

	if (job->describes)
		transfer->file = fetch->entry;
	if (!transfer->error) {
		const uint64_t at = fetch->offset - transfer->offset;
		const int rc = job->orders->put(job->orders, transfer, at, fetch->data, length);

		engine_note_error(engine, rc);
	}
	transfer->received += length;
	if (job->stall_timeout > 0)
		transfer->deadline = clock_now() + job->stall_timeout;
	if (job->progress)
		job->progress->bytes += length;
}

bool engine_spill(struct request_queue *requests, struct fetch *fetch)
{
	struct engine *engine = (struct engine *)requests;
	struct engine_request *request = (struct engine_request *)fetch;

	deliver_bytes(engine, request, fetch->room);
	fetch->offset += fetch->room;
	fetch->length -= fetch->room;
	/* A request that makes progress gets all of its retries back. */
	request->attempts.failures = 0;

	pthread_mutex_lock(&engine->lock);
	note_event(engine, request, TUNER_CHUNK, fetch->room);
	pthread_mutex_unlock(&engine->lock);
	return !request->transfer->error && !engine_is_stopping(engine);
}

/*
 * The first range to learn that the source sends only whole files becomes a request for the whole
 * file. Returns false for the other ranges, and for a transfer of just a part of a file.
 */
static bool take_over_transfer(struct source *source, struct engine_request *request)
{
	struct transfer *transfer = request->transfer;
	bool was_taken_over;

	if (transfer->length < transfer->file.size)
		return false;
	was_taken_over = atomic_exchange(&transfer->taken_over, true);
	if (was_taken_over)
		return false;
	source->range_max = SOURCE_NO_RANGES;
	request->fetch.offset = 0;
	request->fetch.length = transfer->length;
	request->fetch.in_one_reply = true;
	return true;
}

/* Whether another request has taken over the transfer, so that this one's failure is harmless. */
static bool is_superseded(const struct engine_request *request)
{
	return request->transfer->taken_over && !request->fetch.in_one_reply;
}

/* Returns the seconds until the next attempt, or NO_RETRY. */
static double retry_pause(const struct engine_job *job, struct engine_request *request, int rc)
{
	struct transfer *transfer = request->transfer;
	double time_left = INFINITY;
	double pause;

	/* The time that was spent on a peer does not count against the source. */
	if (request->is_with_peer)
		transfer->deadline = clock_now() + job->stall_timeout;
	if (job->stall_timeout > 0)
		time_left = transfer->deadline - clock_now();
	if (transfer->error || is_superseded(request) || time_left <= 0)
		return NO_RETRY;
	pause = source_retry_pause(&request->attempts, job->tuning, rc, request->fetch.retry_after);
	return MIN(pause, time_left);
}

/* Of several ranges that fail, only the first is counted and reported. */
static void fail_transfer(struct engine *engine, const struct engine_request *request, int rc)
{
	int none = 0;
	const bool is_first = atomic_compare_exchange_strong(&request->transfer->error, &none, rc);

	if (is_first && !engine_is_stopping(engine))
		engine_note_failed_transfer(engine, request, rc);
}

/* Counts the request as inactive, and tells the tuner how it went. Call with the lock. */
static void end_attempt(struct engine *engine, const struct engine_request *request, int rc)
{
	engine->active_count--;
	if (rc == 0)
		note_event(engine, request, TUNER_DONE, request->fetch.length);
	else if (rc == SOURCE_THROTTLED)
		note_event(engine, request, TUNER_THROTTLED, 0);
	else if (source_error_is_transient(rc) && rc != SOURCE_AGAIN)
		note_event(engine, request, TUNER_FAILED, 0);

	/* A source's thread comes back for the next request, but a peers' worker does not. */
	if (request->is_with_peer)
		engine_wake_locked(engine);
}

/* Ends a request that has succeeded, or has failed for good, and frees it. */
static void finish_request(struct engine *engine, struct engine_request *request, int rc)
{
	if (rc == SOURCE_FATAL)
		engine_give_up(engine, "", request->fetch.why);
	if (rc == 0) {
		deliver_bytes(engine, request, request->fetch.length);
		engine->failures_in_a_row = 0;
		engine->has_succeeded = true;
	} else if (!is_superseded(request)) {
		fail_transfer(engine, request, rc);
	}
	engine_release_transfer(engine, request->transfer);

	pthread_mutex_lock(&engine->lock);
	end_attempt(engine, request, rc);
	engine->buffered -= request->fetch.room;
	pthread_mutex_unlock(&engine->lock);
	free(request);
}

/* `is_uncharged` says that the request's bytes have not been counted against the rate limit. */
static void retry_request(struct engine *engine, struct engine_request *request, int rc,
			  double pause, bool is_uncharged)
{
	double due;

	pthread_mutex_lock(&engine->lock);
	end_attempt(engine, request, rc);
	request->fetch.attempts++;
	if (rc != SOURCE_AGAIN)
		engine->job->source->retries++;
	if (is_uncharged && engine->job->tuning->max_rate > 0)
		due = engine_charge(engine, request, clock_now());
	else
		due = clock_now() + pause;
	engine_delay(engine, request, due);
	pthread_mutex_unlock(&engine->lock);
}

void engine_give(struct request_queue *requests, struct fetch *fetch, int rc)
{
	struct engine *engine = (struct engine *)requests;
	struct engine_request *request = (struct engine_request *)fetch;
	bool is_uncharged = request->is_with_peer;
	double pause;

	if (rc == SOURCE_ONLY_WHOLE && take_over_transfer(engine->job->source, request)) {
		rc = SOURCE_AGAIN;
		is_uncharged = true;
	}
	pause = retry_pause(engine->job, request, rc);
	if (pause < 0)
		finish_request(engine, request, rc);
	else
		retry_request(engine, request, rc, pause, is_uncharged);
}

/*
 * Opens, runs and closes an engine. A run hands the source a request queue, and the source's
 * threads then drive the engine by taking requests from it and giving results back.
 */

/*
 * Returns an eventfd, or 0 for none. One is useful only if work can appear from outside the
 * source's threads. If it cannot be made, a busy source just notices new work a little later.
 */
static int open_wakeup_fd(const struct engine_job *job)
{
	int fd;

	if (job->stall_timeout == 0 && !job->peers)
		return 0;
	fd = eventfd(0, EFD_CLOEXEC);
	return fd < 0 ? 0 : fd;
}

int engine_open(struct engine **out, const struct engine_job *job)
{
	struct engine *engine = malloc(sizeof(*engine));

	if (!engine)
		return -ENOMEM;
	*engine = (struct engine){
		.requests = {
			.take = engine_take,
			.spill = engine_spill,
			.give = engine_give,
			.jobs = engine_request_limit(job, job->tuner->best),
			.describes = job->describes,
			.bell = open_wakeup_fd(job),
		},
		.job = job,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.last_success = clock_now(),
	};
	*out = engine;
	return 0;
}

int engine_serve(struct engine *engine, struct engine_result *out)
{
	const struct engine_job *job = engine->job;
	bool has_work;

	/* With an empty queue, the source is spared starting its threads. */
	pthread_mutex_lock(&engine->lock);
	tuner_restart(job->tuner);
	has_work = engine_current_transfer(engine) || engine_expects_transfers(engine);
	pthread_mutex_unlock(&engine->lock);
	if (has_work)
		job->source->fetch(job->source, &engine->requests);

	*out = (struct engine_result){
		.failed = engine->failed,
		.changed = engine->changed,
		.gave_up = engine->gave_up,
	};
	return engine->error;
}

void engine_wake(struct engine *engine)
{
	pthread_mutex_lock(&engine->lock);
	engine_wake_locked(engine);
	pthread_mutex_unlock(&engine->lock);
}

void engine_close(struct engine *engine)
{
	if (engine->requests.bell)
		close(engine->requests.bell);
	free(engine);
}

int engine_run(const struct engine_job *job, struct engine_result *out)
{
	struct engine *engine;
	int rc = engine_open(&engine, job);

	*out = (struct engine_result){ 0 };
	if (rc != 0)
		return rc;
	rc = engine_serve(engine, out);
	engine_close(engine);
	return rc;
}
