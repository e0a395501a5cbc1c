#include "tools/agent/fetcher.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "cachestore/host/read/source.h"
#include "cachestore/write/large_writer.h"
#include "tools/agent/descriptors.h"
#include "tools/cluster/wire.h"
#include "tools/source/address.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

/* The job sets the pace, so this is only a bound. */
#define JOBS 256

static void push(struct fetcher *fetcher, struct chunk_queue *queue, struct chunk *chunk)
{
	pthread_mutex_lock(&fetcher->lock);
	STAILQ_INSERT_TAIL(queue, chunk, queue_link);
	pthread_mutex_unlock(&fetcher->lock);
}

static struct chunk *pop(struct fetcher *fetcher, struct chunk_queue *queue)
{
	struct chunk *chunk;

	pthread_mutex_lock(&fetcher->lock);
	chunk = STAILQ_FIRST(queue);
	if (chunk)
		STAILQ_REMOVE_HEAD(queue, queue_link);
	pthread_mutex_unlock(&fetcher->lock);
	return chunk;
}

static void finish(struct fetcher *fetcher, struct chunk *chunk)
{
	if (!chunk->transfer.error && !chunk->in_memory && chunk->entry.id)
		cs_large_label(chunk->fd, fetcher->dataset, &chunk->entry);
	push(fetcher, &fetcher->ended, chunk);
	eventfd_write(fetcher->wakeup_fd, 1);
}

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct fetcher *fetcher = (struct fetcher *)orders;
	struct chunk *chunk = pop(fetcher, &fetcher->waiting);

	*out = (struct transfer *)chunk;
	return chunk ? 1 : TRANSFERS_LATER;
}

static int put(struct transfer_queue *orders, struct transfer *transfer, uint64_t at,
	       const char *data, size_t length)
{
	(void)orders;
	chunk_write((struct chunk *)transfer, data, length, at);
	return 0;
}

static int end(struct transfer_queue *orders, struct transfer *transfer, bool whole)
{
	chunk_fail((struct chunk *)transfer, whole ? 0 : -EIO, NULL);
	finish((struct fetcher *)orders, (struct chunk *)transfer);
	return 0;
}

/* The engine stops only for want of memory. Whoever is waiting then starts another agent. */
static void *serve(void *arg)
{
	engine_serve(arg, &(struct engine_result){ 0 });
	_exit(EXIT_FAILURE);
}

static int start_thread(void *(*work)(void *arg), void *arg)
{
	pthread_t thread;

	return -pthread_create(&thread, NULL, work, arg) ?: -pthread_detach(thread);
}

static int open_source(struct fetcher *fetcher, const struct source_tuning *tuning)
{
	const struct cs_definition *definition = &fetcher->dataset->definition;
	int rc;

	fetcher->archive = address_split(cs_definition_get(definition, CS_KEY_SOURCE, NULL),
					 fetcher->tree, fetcher->archive_name);
	report_into(fetcher->fault, sizeof(fetcher->fault));
	rc = source_open(&fetcher->job.source, fetcher->tree, definition, tuning);
	report_into(NULL, 0);
	if (rc == 0) {
		*fetcher->fault = '\0';
		fetcher->job.source->proven = true;
	}
	return rc;
}

int fetcher_start(struct fetcher *fetcher, const struct agent_settings *settings,
		  const struct cs_dataset *dataset)
{
	*fetcher = (struct fetcher){
		.orders = { next, put, end },
		.dataset = dataset,
		.wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.fault = "the dataset is no longer in the cache",
		.job = { .tuning = &settings->tuning,
			 .tuner = &fetcher->tuner,
			 .orders = &fetcher->orders,
			 .stall_timeout = settings->patience },
		.deferred = STAILQ_HEAD_INITIALIZER(fetcher->deferred),
		.most_under_way = descriptors_divide().fetches,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(fetcher->waiting),
		.ended = STAILQ_HEAD_INITIALIZER(fetcher->ended),
	};
	if (fetcher->wakeup_fd < 0)
		return -errno;
	if (!dataset || open_source(fetcher, &settings->tuning) < 0)
		return 0;
	fetcher->job.peers = peers_open(&dataset->definition, settings->tuning.peer_timeout);
	tuner_init(&fetcher->tuner, MIN(fetcher->most_under_way, JOBS),
		   fetcher->job.source->most_jobs, true);
	return engine_open(&fetcher->engine, &fetcher->job) ?: start_thread(serve, fetcher->engine);
}

struct extraction {
	struct fetcher *fetcher;
	struct chunk *chunk;
};

static void *extract(void *arg)
{
	struct extraction *extraction = arg;

	member_extract(extraction->fetcher, extraction->chunk);
	finish(extraction->fetcher, extraction->chunk);
	free(extraction);
	return NULL;
}

static int start_extraction(struct fetcher *fetcher, struct chunk *chunk)
{
	struct extraction *extraction = malloc(sizeof(*extraction));
	int rc = -ENOMEM;

	if (extraction) {
		*extraction = (struct extraction){ fetcher, chunk };
		rc = start_thread(extract, extraction);
	}
	if (rc < 0)
		free(extraction);
	return chunk_fail(chunk, rc, NULL);
}

/* With nothing under way, only the writer or another program can return a descriptor. */
static bool may_wait(const struct fetcher *fetcher)
{
	return fetcher->under_way > 0 || clock_now() < fetcher->moved_at + fetcher->job.stall_timeout;
}

/* False if the piece is to wait for a descriptor. Any other error is the piece's. */
static bool open_or_fail(struct fetcher *fetcher, struct chunk *chunk)
{
	int rc = fetcher->engine ? chunk->transfer.error : chunk_fail(chunk, -EIO, fetcher->fault);

	if (rc == 0)
		rc = chunk_open(chunk, fetcher->dataset);
	if (!chunk->transfer.error && rc < 0 && may_wait(fetcher))
		return false;
	chunk_fail(chunk, rc, NULL);
	return true;
}

static void dispatch(struct fetcher *fetcher, struct chunk *chunk)
{
	int rc = chunk->transfer.error;

	fetcher->under_way++;
	if (rc == 0)
		fetcher->moved_at = clock_now();
	if (rc == 0 && (chunk->entry.locator & CS_LOCATOR_SEQUENTIAL) && !chunk->from_peer_only) {
		rc = start_extraction(fetcher, chunk);
	} else if (rc == 0) {
		push(fetcher, &fetcher->waiting, chunk);
		engine_wake(fetcher->engine);
	}
	if (rc < 0)
		finish(fetcher, chunk);
}

void fetcher_start_deferred(struct fetcher *fetcher)
{
	struct chunk *chunk;

	while (fetcher->under_way < fetcher->most_under_way &&
	       (chunk = STAILQ_FIRST(&fetcher->deferred)) && open_or_fail(fetcher, chunk)) {
		STAILQ_REMOVE_HEAD(&fetcher->deferred, queue_link);
		dispatch(fetcher, chunk);
	}
}

void fetcher_add(struct fetcher *fetcher, struct chunk *chunk)
{
	if (STAILQ_EMPTY(&fetcher->deferred))
		fetcher->moved_at = clock_now();
	chunk_get(chunk);
	STAILQ_INSERT_TAIL(&fetcher->deferred, chunk, queue_link);
	fetcher_start_deferred(fetcher);
}

bool fetcher_is_local(const struct fetcher *fetcher)
{
	return cs_source_is_path(fetcher->tree);
}

const char *fetcher_complaint(const struct fetcher *fetcher)
{
	const char *why;

	if (fetcher->job.peers)
		return peers_refuse_token(fetcher->job.peers)
			       ? "a peer has another " WIRE_TOKEN_VARIABLE
			       : "";
	return cs_definition_get(&fetcher->dataset->definition, CS_KEY_NODES, NULL) &&
			       !wire_token(&why)
		       ? why
		       : "";
}

struct chunk *fetcher_collect(struct fetcher *fetcher)
{
	struct chunk *chunk = pop(fetcher, &fetcher->ended);

	if (chunk)
		fetcher->under_way--;
	return chunk;
}
