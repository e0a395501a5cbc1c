#include "tools/serve/relay.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "cachestore/host/read/shard.h"
#include "tools/source/address.h"
#include "tools/transfer/engine.h"

#define JOBS 128
/* The client retries, and must hear before it gives up on the server. */
#define PATIENCE_SECONDS 10

struct call {
	size_t pending, got;
	pthread_cond_t ended;
};

struct slip {
	struct transfer order;
	struct files_piece *piece;
	struct call *call;
	STAILQ_ENTRY(slip) link;
	char why[SOURCE_WHY_MAX], path[PATH_MAX];
};

struct relay {
	struct transfer_queue orders;
	uint64_t seed, identity;
	struct cs_definition definition;
	char tree[PATH_MAX];
	struct tuner tuner;
	struct engine_job job;
	struct engine *engine;
	struct relay *next;

	pthread_mutex_t lock; /* guards these, and their calls */
	STAILQ_HEAD(, slip) slips;
};

static const struct source_tuning tuning = { .retries = 2,
					     .timeout = PATIENCE_SECONDS,
					     .io = SOURCE_IO_THREADS };

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct relay *relay = (struct relay *)orders;

	pthread_mutex_lock(&relay->lock);
	*out = (struct transfer *)STAILQ_FIRST(&relay->slips);
	if (*out)
		STAILQ_REMOVE_HEAD(&relay->slips, link);
	pthread_mutex_unlock(&relay->lock);
	return *out ? 1 : TRANSFERS_LATER;
}

static int put(struct transfer_queue *orders, struct transfer *order, uint64_t at, const char *data,
	       size_t length)
{
	(void)orders;
	memcpy(((struct slip *)order)->piece->data + at, data, length);
	return 0;
}

static int end(struct transfer_queue *orders, struct transfer *order, bool whole)
{
	struct relay *relay = (struct relay *)orders;
	struct slip *slip = (struct slip *)order;

	pthread_mutex_lock(&relay->lock);
	slip->piece->status = whole			       ? WIRE_SENT
			      : order->error == SOURCE_CHANGED ? WIRE_CHANGED
							       : WIRE_FAILED;
	slip->call->got += whole;
	if (--slip->call->pending == 0)
		pthread_cond_signal(&slip->call->ended);
	pthread_mutex_unlock(&relay->lock);
	free(slip);
	return 0;
}

/* The engine stops only for want of memory, and then whoever waits for it would wait for ever. */
static void *serve(void *engine)
{
	engine_serve(engine, &(struct engine_result){ 0 });
	abort();
}

static bool relay_start(struct relay *relay)
{
	pthread_t thread;

	relay->job.source->proven = true;
	tuner_init(&relay->tuner, JOBS, relay->job.source->most_jobs, true);
	if (engine_open(&relay->engine, &relay->job) != 0)
		return false;
	if (pthread_create(&thread, NULL, serve, relay->engine) == 0)
		return true;
	engine_close(relay->engine);
	return false;
}

static struct relay *relay_open(const struct exported *offer)
{
	struct relay *relay = malloc(sizeof(*relay));
	char name[PATH_MAX];

	if (!relay)
		return NULL;
	*relay = (struct relay){
		{ next, put, end },
		offer->dataset.seed,
		offer->identity,
		offer->dataset.definition,
		.job = { NULL, &tuning, &relay->tuner, &relay->orders,
			 .patience = PATIENCE_SECONDS },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.slips = STAILQ_HEAD_INITIALIZER(relay->slips),
	};
	address_split(cs_definition_get(&relay->definition, CS_KEY_SOURCE, NULL), relay->tree,
		      name);
	if (source_open(&relay->job.source, relay->tree, &relay->definition, &tuning) == 0 &&
	    relay_start(relay))
		return relay;
	source_close(relay->job.source);
	free(relay);
	return NULL;
}

static struct relay *relay_for(const struct exported *offer)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct relay *all;
	struct relay *relay;

	pthread_mutex_lock(&lock);
	for (relay = all;
	     relay && (relay->seed != offer->dataset.seed || relay->identity != offer->identity);)
		relay = relay->next;
	if (!relay && (relay = relay_open(offer))) {
		relay->next = all;
		all = relay;
	}
	pthread_mutex_unlock(&lock);
	return relay;
}

static bool can_relay(const struct files_piece *piece)
{
	return piece->status == WIRE_UNCACHED && !(piece->entry.locator & CS_LOCATOR_SEQUENTIAL) &&
	       wire_may_split(&piece->entry);
}

static struct slip *slip_create(const struct exported *offer, struct files_piece *piece,
				struct call *call)
{
	const struct cs_entry *entry = &piece->entry;
	struct cs_shard holder = { 0, piece->path, *entry };
	struct slip *slip = malloc(sizeof(*slip));

	if (!slip ||
	    (entry->shard && cs_shard_find(&offer->index, entry->shard, &holder, slip->path) < 0)) {
		free(slip);
		return NULL;
	}
	slip->order =
		(struct transfer){ holder.path, holder.file, entry->locator + piece->want.offset,
				   piece->want.length, slip->why };
	/* The client joins it to other parts, of which nothing is known here but the listing. */
	if (piece->want.length < entry->size)
		slip->order.seen = CS_SEEN_LISTED;
	slip->piece = piece;
	slip->call = call;
	return slip;
}

size_t relay_fetch(const struct exported *offer, struct files_piece *pieces, size_t count)
{
	struct call call = { .ended = PTHREAD_COND_INITIALIZER };
	struct relay *relay;
	size_t first = 0;

	while (first < count && !can_relay(&pieces[first]))
		first++;
	if (first == count)
		return 0;
	relay = relay_for(offer);
	for (struct files_piece *piece = pieces + first; piece < pieces + count; piece++) {
		struct slip *slip;

		if (!can_relay(piece))
			continue;
		piece->status = WIRE_FAILED;
		if (!relay || !(slip = slip_create(offer, piece, &call)))
			continue;
		pthread_mutex_lock(&relay->lock);
		STAILQ_INSERT_TAIL(&relay->slips, slip, link);
		call.pending++;
		pthread_mutex_unlock(&relay->lock);
	}
	if (!relay)
		return 0;
	engine_wake(relay->engine);
	pthread_mutex_lock(&relay->lock);
	while (call.pending > 0)
		pthread_cond_wait(&call.ended, &relay->lock);
	pthread_mutex_unlock(&relay->lock);
	return call.got;
}
