#include "tools/agent/fetcher.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "cachestore/host/read/large.h"
#include "tools/agent/descriptors.h"
#include "tools/cluster/wire.h"
#include "tools/source/address.h"
#include "tools/util/clock.h"
#include "tools/util/report.h"

/* The job sets the pace, so this is only a bound. */
#define JOBS 256

static void push(struct fetcher *fetcher, struct piece_queue *queue, struct piece *piece)
{
	pthread_mutex_lock(&fetcher->lock);
	STAILQ_INSERT_TAIL(queue, piece, queue_link);
	pthread_mutex_unlock(&fetcher->lock);
}

static struct piece *pop(struct fetcher *fetcher, struct piece_queue *queue)
{
	struct piece *piece;

	pthread_mutex_lock(&fetcher->lock);
	piece = STAILQ_FIRST(queue);
	if (piece)
		STAILQ_REMOVE_HEAD(queue, queue_link);
	pthread_mutex_unlock(&fetcher->lock);
	return piece;
}

static void finish(struct fetcher *fetcher, struct piece *piece)
{
	if (!piece->order.error && !piece->in_memory && piece->entry.id)
		cs_large_label(piece->fd, fetcher->dataset, &piece->entry);
	push(fetcher, &fetcher->ended, piece);
	eventfd_write(fetcher->bell, 1);
}

static int next(struct orders *orders, struct order **out)
{
	struct fetcher *fetcher = (struct fetcher *)orders;
	struct piece *piece = pop(fetcher, &fetcher->waiting);

	*out = (struct order *)piece;
	return piece ? 1 : ORDERS_LATER;
}

static int put(struct orders *orders, struct order *order, uint64_t at, const char *data,
	       size_t length)
{
	(void)orders;
	piece_write((struct piece *)order, data, length, at);
	return 0;
}

static int end(struct orders *orders, struct order *order, bool whole)
{
	piece_fail((struct piece *)order, whole ? 0 : -EIO, NULL);
	finish((struct fetcher *)orders, (struct piece *)order);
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
		.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.fault = "the dataset is no longer in the cache",
		.job = { .tuning = &settings->tuning,
			 .tuner = &fetcher->tuner,
			 .orders = &fetcher->orders,
			 .patience = settings->patience },
		.deferred = STAILQ_HEAD_INITIALIZER(fetcher->deferred),
		.most_under_way = descriptors_divide().fetches,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(fetcher->waiting),
		.ended = STAILQ_HEAD_INITIALIZER(fetcher->ended),
	};
	if (fetcher->bell < 0)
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
	struct piece *piece;
};

static void *extract(void *arg)
{
	struct extraction *extraction = arg;

	member_extract(extraction->fetcher, extraction->piece);
	finish(extraction->fetcher, extraction->piece);
	free(extraction);
	return NULL;
}

static int start_extraction(struct fetcher *fetcher, struct piece *piece)
{
	struct extraction *extraction = malloc(sizeof(*extraction));
	int rc = -ENOMEM;

	if (extraction) {
		*extraction = (struct extraction){ fetcher, piece };
		rc = start_thread(extract, extraction);
	}
	if (rc < 0)
		free(extraction);
	return piece_fail(piece, rc, NULL);
}

/* With nothing under way, only the keeper or another program can return a descriptor. */
static bool may_wait(const struct fetcher *fetcher)
{
	return fetcher->under_way > 0 || clock_now() < fetcher->moved_at + fetcher->job.patience;
}

/* False if the piece is to wait for a descriptor. Any other error is the piece's. */
static bool open_or_fail(struct fetcher *fetcher, struct piece *piece)
{
	int rc = fetcher->engine ? piece->order.error : piece_fail(piece, -EIO, fetcher->fault);

	if (rc == 0)
		rc = piece_open(piece, fetcher->dataset);
	if (!piece->order.error && rc < 0 && may_wait(fetcher))
		return false;
	piece_fail(piece, rc, NULL);
	return true;
}

static void dispatch(struct fetcher *fetcher, struct piece *piece)
{
	int rc = piece->order.error;

	fetcher->under_way++;
	if (rc == 0)
		fetcher->moved_at = clock_now();
	if (rc == 0 && (piece->entry.place & CS_PLACE_IN_SEQUENCE) && !piece->from_peer_only) {
		rc = start_extraction(fetcher, piece);
	} else if (rc == 0) {
		push(fetcher, &fetcher->waiting, piece);
		engine_wake(fetcher->engine);
	}
	if (rc < 0)
		finish(fetcher, piece);
}

void fetcher_start_deferred(struct fetcher *fetcher)
{
	struct piece *piece;

	while (fetcher->under_way < fetcher->most_under_way &&
	       (piece = STAILQ_FIRST(&fetcher->deferred)) && open_or_fail(fetcher, piece)) {
		STAILQ_REMOVE_HEAD(&fetcher->deferred, queue_link);
		dispatch(fetcher, piece);
	}
}

void fetcher_add(struct fetcher *fetcher, struct piece *piece)
{
	if (STAILQ_EMPTY(&fetcher->deferred))
		fetcher->moved_at = clock_now();
	piece_share(piece);
	STAILQ_INSERT_TAIL(&fetcher->deferred, piece, queue_link);
	fetcher_start_deferred(fetcher);
}

bool fetcher_is_local(const struct fetcher *fetcher)
{
	return *fetcher->tree == '/';
}

const char *fetcher_complaint(const struct fetcher *fetcher)
{
	const char *why;

	if (fetcher->job.peers)
		return peers_refuse_token(fetcher->job.peers)
			       ? "a peer has another " WIRE_TOKEN_VARIABLE
			       : "";
	return cs_definition_get(&fetcher->dataset->definition, CS_KEY_MEMBERS, NULL) &&
			       !wire_token(&why)
		       ? why
		       : "";
}

struct piece *fetcher_collect(struct fetcher *fetcher)
{
	struct piece *piece = pop(fetcher, &fetcher->ended);

	if (piece)
		fetcher->under_way--;
	return piece;
}
