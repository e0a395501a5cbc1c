#include "tools/transfer/engine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "cachestore/host/base/hash.h"
#include "cachestore/host/read/digest_tag.h"
#include "cachestore/host/read/large.h"
#include "cachestore/write/large_writer.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

#define BUFFERED_BYTES_MAX ((size_t)512 << 20)
#define DELAYED_MAX 1024
/* When this many files in a row have used up their retries, it is the source that is down. */
#define FAILURES_IN_A_ROW_MAX 1000
/* Under a cap on bandwidth: the time that a request's bytes may take, and that may be saved up. */
#define BURST_SECONDS 0.1

struct request {
	struct fetch fetch;
	struct transfer *transfer;
	struct source_attempts attempts;
	unsigned round; /* the tuner's */
	bool is_with_peer;
	double due;
	struct request *next;
	char buffer[];
};

struct engine {
	struct request_queue feed;
	const struct engine_job *job;
	_Atomic uint64_t failed, changed;
	atomic_uint failures_in_a_row;
	atomic_bool proven, gave_up, had_enough;
	atomic_int error;

	pthread_mutex_t lock; /* guards the rest, and the tuner */
	pthread_cond_t wake;
	bool polling;		  /* some thread will ask for orders again, unwoken */
	bool exhausted;		  /* there are no more orders */
	struct transfer *current; /* has ranges left to request */
	struct request *delayed;  /* soonest first */
	unsigned delayed_count, active;
	size_t buffered; /* bytes, in all requests */
	double paid_until, last_success;
	uint64_t failed_attempts; /* since then */
};

static void note_error(struct engine *engine, int rc)
{
	int none = 0;

	if (rc < 0)
		atomic_compare_exchange_strong(&engine->error, &none, rc);
}

static bool is_stopping(const struct engine *engine)
{
	return engine->error || engine->gave_up || engine->had_enough;
}

static const char *reason(const struct fetch *fetch, int rc)
{
	if (*fetch->why)
		return fetch->why;
	if (rc == SOURCE_CHANGED && (fetch->entry.flags & CS_ENTRY_DECLARED))
		return "it is not there, or is not as the manifest says";
	return rc == SOURCE_CHANGED
		       ? "it changed or was deleted after it was listed (run the fill again)"
		       : cs_strerror(rc);
}

static void give_up(struct engine *engine, const char *when, const char *why)
{
	if (engine->job->patience == 0 && !atomic_exchange(&engine->gave_up, true))
		report("giving up on '%s'%s: %s", engine->job->source->name, when, why);
}

static void note_failure(struct engine *engine, const struct request *request, int rc)
{
	const struct fetch *fetch = &request->fetch;
	const struct engine_job *job = engine->job;

	if (request->transfer->why) {
		snprintf(request->transfer->why, SOURCE_WHY_MAX, "%s", reason(fetch, rc));
	} else if (rc == SOURCE_CHANGED && !job->changes_are_failures) {
		engine->changed++;
	} else {
		engine->failed++;
		report("cannot %s '%s/%s': %s", job->describes ? "find" : "fetch",
		       job->source->name, fetch->path, reason(fetch, rc));
	}
	if (job->all_or_nothing && rc != SOURCE_CHANGED)
		engine->gave_up = true;
	if (!source_error_is_transient(rc) && (engine->proven || !job->unproven))
		engine->failures_in_a_row = 0;
	else if (++engine->failures_in_a_row >= FAILURES_IN_A_ROW_MAX)
		give_up(engine, " after 1000 failures in a row", reason(fetch, rc));
}

static void transfer_put(struct engine *engine, struct transfer *transfer)
{
	const struct engine_job *job = engine->job;

	if (--transfer->refs > 0)
		return;
	if (job->progress)
		job->progress->files++;
	note_error(engine,
		   job->orders->end(job->orders, transfer,
				    !transfer->error && transfer->received == transfer->length &&
					    !engine->error));
}

static struct request *undelay(struct engine *engine)
{
	struct request *request = engine->delayed;

	engine->delayed = request->next;
	engine->delayed_count--;
	return request;
}

static void abandon_delayed(struct engine *engine)
{
	while (engine->delayed) {
		struct request *request = undelay(engine);

		request->transfer->error = -ECANCELED;
		transfer_put(engine, request->transfer);
		engine->buffered -= request->fetch.room;
		free(request);
	}
}

/* Returns the transfer to take the next range from, or NULL if there is none for now. */
static struct transfer *current_transfer(struct engine *engine)
{
	struct transfer_queue *orders = engine->job->orders;

	if (engine->current &&
	    (engine->current->error || engine->current->taken_over || is_stopping(engine))) {
		transfer_put(engine, engine->current);
		engine->current = NULL;
	}
	if (!engine->current && !engine->exhausted && !is_stopping(engine)) {
		const int rc = orders->next(orders, &engine->current);

		note_error(engine, rc);
		engine->exhausted = rc <= 0;
		if (rc == TRANSFERS_ENOUGH) {
			engine->had_enough = true;
			abandon_delayed(engine);
		}
		if (rc != 1)
			return engine->current = NULL;
		engine->current->refs = 1; /* until all of it has been requested */
		engine->current->deadline = clock_now() + engine->job->patience;
	}
	return engine->current;
}

static uint64_t range_length(const struct engine_job *job, const struct transfer *transfer)
{
	const uint64_t burst = (uint64_t)(job->tuning->max_rate * BURST_SECONDS);
	uint64_t most = job->source->range_max;

	if (transfer->length < CS_LARGE_MIN || cs_digest_tag_is_on(&transfer->file))
		return transfer->length;
	if (job->tuning->max_rate > 0 && most != SOURCE_NO_RANGES)
		most = MIN(most, roundup(burst + 1, CS_CHECKSUM_BLOCK));
	return MIN(transfer->length - transfer->requested, most);
}

static struct request *fresh_request(struct engine *engine)
{
	const struct engine_job *job = engine->job;
	struct transfer *transfer = current_transfer(engine);
	struct request *request;
	uint64_t length;
	size_t room, alignment;

	if (!transfer)
		return NULL;
	length = range_length(job, transfer);
	if ((job->source->streams || cs_digest_tag_is_on(&transfer->file)) &&
	    transfer->length >= CS_LARGE_MIN)
		room = CS_CHECKSUM_BLOCK;
	else
		room = length ?: CS_TAG_MAX + 1;
	alignment = transfer->length >= CS_LARGE_MIN ? CS_LARGE_ALIGNMENT : 1;
	request = malloc(sizeof(*request) + room + alignment - 1);
	if (!request) {
		note_error(engine, -ENOMEM);
		current_transfer(engine);
		return NULL;
	}
	*request = (struct request){
		.fetch = { transfer->path, transfer->file, transfer->offset + transfer->requested,
			   length, request->buffer + -(uintptr_t)request->buffer % alignment, room,
			   job->describes, .seen = &transfer->seen },
		.transfer = transfer,
	};
	if (peers_own(job->peers, transfer->named))
		request->fetch.named = transfer->named;
	engine->buffered += room;
	transfer->requested += length;
	if (transfer->requested == transfer->length)
		engine->current = NULL; /* its reference goes with the last request */
	else
		transfer->refs++;
	return request;
}

static void delay(struct engine *engine, struct request *request, double due)
{
	struct request **link = &engine->delayed;

	request->due = due;
	while (*link && (*link)->due <= due)
		link = &(*link)->next;
	request->next = *link;
	*link = request;
	engine->delayed_count++;
	pthread_cond_signal(&engine->wake);
}

/* Returns when a request's bytes will have been paid for. */
static double pay(struct engine *engine, const struct request *request, double now)
{
	return engine->paid_until = MAX(engine->paid_until, now - BURST_SECONDS) +
				    (double)request->fetch.length / engine->job->tuning->max_rate;
}

/*
 * A request waits until its bytes are paid for, so that the cap holds at every moment. One for a
 * peer pays only if it is turned back, and need not wait behind those for the source.
 */
static struct request *paced_request(struct engine *engine)
{
	const double now = clock_now();
	struct request *request =
		engine->paid_until <= now || engine->job->peers ? fresh_request(engine) : NULL;

	if (!request || request->fetch.named.path || pay(engine, request, now) <= now)
		return request;
	delay(engine, request, engine->paid_until);
	return NULL;
}

static struct request *next_request(struct engine *engine)
{
	if (is_stopping(engine)) {
		abandon_delayed(engine);
		current_transfer(engine);
		return NULL;
	}
	if (engine->active >= engine->feed.jobs)
		return NULL;
	if (engine->delayed && engine->delayed->due <= clock_now())
		return undelay(engine);
	if (engine->buffered >= BUFFERED_BYTES_MAX || engine->delayed_count >= DELAYED_MAX)
		return NULL;
	return engine->job->tuning->max_rate > 0 ? paced_request(engine) : fresh_request(engine);
}

static bool expects_orders(const struct engine *engine)
{
	return !engine->exhausted && !is_stopping(engine);
}

static void await_work(struct engine *engine)
{
	const bool polls =
		engine->job->poll_seconds > 0 && expects_orders(engine) && !engine->polling;
	double due = polls ? clock_now() + engine->job->poll_seconds : INFINITY;

	if (engine->delayed && engine->active < engine->feed.jobs)
		due = MIN(due, engine->delayed->due);
	engine->polling |= polls;
	if (isinf(due))
		pthread_cond_wait(&engine->wake, &engine->lock);
	else
		clock_wait_until(&engine->wake, &engine->lock, due);
	engine->polling &= !polls;
}

static struct request *take_request(struct engine *engine, bool wait)
{
	struct request *request;

	pthread_mutex_lock(&engine->lock);
	while (!(request = next_request(engine)) && wait &&
	       (engine->buffered > 0 || expects_orders(engine)))
		await_work(engine);
	if (request) {
		engine->active++;
		request->round = engine->job->tuner->round;
		request->fetch.why[0] = '\0';
		request->fetch.retry_after = 0;
	}
	/* Each waiter wakes the next, so that they all see the end, or work that has freed up. */
	if (request ? engine->active < engine->feed.jobs : wait)
		pthread_cond_signal(&engine->wake);
	pthread_mutex_unlock(&engine->lock);
	return request;
}

static struct fetch *take(struct request_queue *feed, bool wait)
{
	struct engine *engine = (struct engine *)feed;
	struct request *request;

	while ((request = take_request(engine, wait)) &&
	       (request->is_with_peer = request->fetch.named.path))
		peers_fetch(engine->job->peers, feed, &request->fetch);
	return request ? &request->fetch : NULL;
}

static unsigned fetches_in(const struct engine_job *job, unsigned jobs)
{
	return jobs * MAX(job->source->batch, 1);
}

/* Call with the lock. */
static void wake(struct engine *engine)
{
	pthread_cond_signal(&engine->wake);
	if (engine->feed.bell)
		eventfd_write(engine->feed.bell, 1);
}

/* Call with the lock. */
static void note_event(struct engine *engine, const struct request *request, enum tuner_event event,
		       uint64_t bytes)
{
	const struct source_tuning *tuning = engine->job->tuning;
	struct tuner *tuner = engine->job->tuner;
	const double now = clock_now();

	tuner_note(tuner, now, request->round, event, bytes);
	if (fetches_in(engine->job, tuner->jobs) > engine->feed.jobs)
		pthread_cond_signal(&engine->wake);
	engine->feed.jobs = fetches_in(engine->job, tuner->jobs);
	if (event < TUNER_FAILED) {
		engine->last_success = now;
		engine->failed_attempts = 0;
	} else if (++engine->failed_attempts > 2 * (tuning->retries + 1) &&
		   now > engine->last_success + (tuning->retries + 1) * tuning->timeout) {
		give_up(engine, ", since every request fails", reason(&request->fetch, -EIO));
	}
}

static void put(struct engine *engine, struct request *request, size_t length)
{
	const struct engine_job *job = engine->job;
	struct transfer *transfer = request->transfer;

	if (job->describes)
		transfer->file = request->fetch.entry;
	if (!transfer->error)
		note_error(engine, job->orders->put(job->orders, transfer,
						    request->fetch.offset - transfer->offset,
						    request->fetch.data, length));
	transfer->received += length;
	if (job->patience > 0)
		transfer->deadline = clock_now() + job->patience;
	if (job->progress)
		job->progress->bytes += length;
}

static bool spill(struct request_queue *feed, struct fetch *fetch)
{
	struct engine *engine = (struct engine *)feed;
	struct request *request = (struct request *)fetch;

	put(engine, request, fetch->room);
	fetch->offset += fetch->room;
	fetch->length -= fetch->room;
	request->attempts.failures = 0;
	pthread_mutex_lock(&engine->lock);
	note_event(engine, request, TUNER_CHUNK, fetch->room);
	pthread_mutex_unlock(&engine->lock);
	return !request->transfer->error && !is_stopping(engine);
}

/* The first range to learn that the file can only be had whole becomes a request for all of it. */
static bool take_over(struct source *source, struct request *request)
{
	struct transfer *transfer = request->transfer;

	if (transfer->length < transfer->file.size || atomic_exchange(&transfer->taken_over, true))
		return false;
	source->range_max = SOURCE_NO_RANGES;
	request->fetch.offset = 0;
	request->fetch.length = transfer->length;
	request->fetch.in_one_reply = true;
	return true;
}

static bool is_superseded(const struct request *request)
{
	return request->transfer->taken_over && !request->fetch.in_one_reply;
}

static void conclude(struct engine *engine, struct request *request, int rc)
{
	int none = 0;

	if (rc == SOURCE_FATAL)
		give_up(engine, "", request->fetch.why);
	if (rc == 0) {
		put(engine, request, request->fetch.length);
		engine->failures_in_a_row = 0;
		engine->proven = true;
	} else if (!is_superseded(request) &&
		   atomic_compare_exchange_strong(&request->transfer->error, &none, rc) &&
		   !is_stopping(engine)) {
		note_failure(engine, request, rc);
	}
	transfer_put(engine, request->transfer);
}

/* Returns the seconds until the next attempt, or -1 if there will be none. */
static double retry_pause(const struct engine_job *job, struct request *request, int rc)
{
	double left, pause;

	/* The patience is with the source, whose turn has only now come. */
	if (request->is_with_peer)
		request->transfer->deadline = clock_now() + job->patience;
	left = job->patience > 0 ? request->transfer->deadline - clock_now() : INFINITY;
	if (request->transfer->error || is_superseded(request) || left <= 0)
		return -1;
	pause = source_retry_pause(&request->attempts, job->tuning, rc, request->fetch.retry_after);
	return MIN(pause, left);
}

static void give(struct request_queue *feed, struct fetch *fetch, int rc)
{
	struct engine *engine = (struct engine *)feed;
	struct request *request = (struct request *)fetch;
	const bool widens = rc == SOURCE_ONLY_WHOLE && take_over(engine->job->source, request);
	const bool is_unpaid = request->is_with_peer || widens;
	double pause;

	if (widens)
		rc = SOURCE_AGAIN;
	pause = retry_pause(engine->job, request, rc);
	if (pause < 0)
		conclude(engine, request, rc);
	pthread_mutex_lock(&engine->lock);
	engine->active--;
	if (rc == 0)
		note_event(engine, request, TUNER_DONE, fetch->length);
	else if (source_error_is_transient(rc) && rc != SOURCE_AGAIN)
		note_event(engine, request, rc == SOURCE_THROTTLED ? TUNER_THROTTLED : TUNER_FAILED,
			   0);
	if (pause < 0) {
		engine->buffered -= fetch->room;
	} else {
		fetch->attempts++;
		engine->job->source->retries += rc != SOURCE_AGAIN;
		delay(engine, request,
		      is_unpaid && engine->job->tuning->max_rate > 0
			      ? pay(engine, request, clock_now())
			      : clock_now() + pause);
	}
	/* Unlike a source's thread, this one will not come to take the next. */
	if (request->is_with_peer)
		wake(engine);
	pthread_mutex_unlock(&engine->lock);
	if (pause < 0)
		free(request);
}

int engine_open(struct engine **out, const struct engine_job *job)
{
	struct engine *engine = malloc(sizeof(*engine));

	if (!engine)
		return -ENOMEM;
	*engine = (struct engine){
		.feed = { take, spill, give, fetches_in(job, job->tuner->best), job->describes },
		.job = job,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.last_success = clock_now(),
	};
	/* Without it, a busy source only notices a little later. */
	if ((job->patience > 0 || job->peers) && (engine->feed.bell = eventfd(0, EFD_CLOEXEC)) < 0)
		engine->feed.bell = 0;
	*out = engine;
	return 0;
}

int engine_serve(struct engine *engine, struct engine_result *out)
{
	const struct engine_job *job = engine->job;

	tuner_restart(job->tuner);
	if (current_transfer(engine) || expects_orders(engine))
		job->source->fetch(job->source, &engine->feed);
	*out = (struct engine_result){ engine->failed, engine->changed, engine->gave_up };
	return engine->error;
}

void engine_wake(struct engine *engine)
{
	pthread_mutex_lock(&engine->lock);
	wake(engine);
	pthread_mutex_unlock(&engine->lock);
}

void engine_close(struct engine *engine)
{
	if (engine->feed.bell)
		close(engine->feed.bell);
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
