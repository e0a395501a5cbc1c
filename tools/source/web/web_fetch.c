/* Serves a feed over HTTP: a few event loops, each with many requests in flight. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "tools/net/loop.h"
#include "tools/net/straggler.h"
#include "tools/source/web/web_download.h"
#include "tools/util/clock.h"
#include "tools/util/threads.h"

#define LOOPS_MAX 8
#define TURN_SECONDS 0.02 /* how soon a busy loop sees that the feed has more */
#define REVIEW_SECONDS 0.1
/* After this many, it is the file that is slow and not the connection. */
#define REPLACEMENTS_MAX 2

struct lane {
	struct web_download transfer;
	struct worker *worker;
	double started;
	uint64_t length;
	uint16_t port;
	LIST_ENTRY(lane) link;
};

struct worker {
	struct web *web;
	struct request_queue *feed;
	unsigned fellows;	/* how many workers there are */
	struct straggler *pace; /* shared, since a worker may have only the slow connection */
	struct loop loop;
	LIST_HEAD(, lane) busy, idle;
	unsigned busy_count;
};

static void check_connection(struct http *http)
{
	struct lane *lane = (struct lane *)http;

	web_note_reply(lane->worker->web, http);
	lane->port = http_local_port(http);
	if (straggler_should_replace(lane->worker->pace, lane->port)) {
		http_retire_connection(http);
		lane->worker->web->source.replaced_connections++;
	}
}

static void finish(struct worker *worker, struct lane *lane, int rc)
{
	if (rc == 0)
		straggler_note(worker->pace, lane->port, lane->length, clock_now() - lane->started);
	LIST_REMOVE(lane, link);
	LIST_INSERT_HEAD(&worker->idle, lane, link);
	worker->busy_count--;
	worker->feed->give(worker->feed, lane->transfer.fetch, rc);
}

static void lane_close(struct lane *lane)
{
	http_release(&lane->transfer.request.http);
	free(lane);
}

static struct lane *take_lane(struct worker *worker)
{
	struct lane *lane = LIST_FIRST(&worker->idle);

	if (lane) {
		LIST_REMOVE(lane, link);
		return lane;
	}
	lane = malloc(sizeof(*lane));
	if (!lane)
		return NULL;
	*lane = (struct lane){ .transfer = { .web = worker->web, .feed = worker->feed },
			       .worker = worker };
	if (http_init(&lane->transfer.request.http, &worker->web->settings) == 0)
		return lane;
	lane_close(lane);
	return NULL;
}

static void start(struct worker *worker, struct fetch *fetch)
{
	struct lane *lane = take_lane(worker);
	int rc;

	if (!lane) {
		worker->feed->give(worker->feed, fetch, -ENOMEM);
		return;
	}
	LIST_INSERT_HEAD(&worker->busy, lane, link);
	worker->busy_count++;
	web_download_begin(&lane->transfer, fetch);
	lane->transfer.request.http.on_reply = check_connection;
	lane->started = clock_now();
	lane->length = fetch->length;
	rc = loop_add(&worker->loop, &lane->transfer.request.http);
	if (rc < 0)
		finish(worker, lane, web_download_end(&lane->transfer, rc));
}

static void start_more(struct worker *worker)
{
	const unsigned share = source_jobs_per_loop(worker->feed, worker->fellows);
	struct fetch *fetch;

	loop_keep_connections(&worker->loop, 2 * share);
	while (worker->busy_count < share &&
	       (fetch = worker->feed->take(worker->feed, worker->busy_count == 0)))
		start(worker, fetch);
}

static bool is_hopeless(const struct worker *worker, const struct lane *lane)
{
	const struct web_download *transfer = &lane->transfer;

	return transfer->fetch->attempts < REPLACEMENTS_MAX && !transfer->unsure &&
	       !transfer->fetch->in_one_reply &&
	       worker->web->source.range_max != SOURCE_NO_RANGES &&
	       straggler_is_hopeless(worker->pace, lane->length, transfer->received,
				     clock_now() - lane->started);
}

/* Replaces one connection at most: when all are slow, new ones would not help. */
static void review(struct worker *worker)
{
	bool replaced = false;

	for (struct lane *lane = LIST_FIRST(&worker->busy), *next; lane; lane = next) {
		struct http *http = &lane->transfer.request.http;

		next = LIST_NEXT(lane, link);
		if (http_is_stalled(http)) {
			loop_cancel(&worker->loop, http);
			finish(worker, lane,
			       web_download_end(&lane->transfer,
						http_end(http, CURLE_ABORTED_BY_CALLBACK)));
		} else if (!replaced && is_hopeless(worker, lane)) {
			replaced = true;
			worker->web->source.replaced_connections++;
			loop_cancel(&worker->loop, http);
			finish(worker, lane, web_download_end(&lane->transfer, SOURCE_AGAIN));
		}
	}
}

static void serve(struct worker *worker)
{
	double review_at = clock_now() + REVIEW_SECONDS;
	int rc;

	if (worker->feed->bell)
		loop_watch_wakeup(&worker->loop, worker->feed->bell);
	for (start_more(worker); worker->busy_count > 0; start_more(worker)) {
		const bool drained = loop_turn(&worker->loop, TURN_SECONDS);

		for (struct http *http; (http = loop_collect(&worker->loop, &rc));)
			finish(worker, (struct lane *)http,
			       web_download_end((struct web_download *)http, rc));
		/* While we are behind, it is not the connections that are slow. */
		if (clock_now() >= review_at + (drained ? 0 : worker->web->settings.timeout)) {
			review(worker);
			review_at = clock_now() + REVIEW_SECONDS;
		}
	}
}

static void *run_worker(void *arg)
{
	struct worker worker = *(const struct worker *)arg;

	if (loop_init(&worker.loop) == 0)
		serve(&worker);
	for (struct lane *lane = LIST_FIRST(&worker.idle), *next; lane; lane = next) {
		next = LIST_NEXT(lane, link);
		lane_close(lane);
	}
	loop_release(&worker.loop);
	return NULL;
}

void web_fetch(struct source *source, struct request_queue *feed)
{
	struct straggler pace = { PTHREAD_MUTEX_INITIALIZER };
	struct worker model = { (struct web *)source, feed, MIN(threads_processors(), LOOPS_MAX),
				&pace };

	http_start_library();
	threads_run(model.fellows, run_worker, &model);
	for (struct fetch *left; (left = feed->take(feed, true));) {
		stpcpy(left->why,
		       "no event loop could be made (check the limits on files and memory)");
		feed->give(feed, left, SOURCE_FATAL);
	}
}
