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
#define STALL_SECONDS 10

struct call {
	size_t pending, got;
	pthread_cond_t ended;
};

struct relay_transfer {
	struct transfer transfer;
	struct files_chunk *chunk;
	struct call *call;
	STAILQ_ENTRY(relay_transfer) link;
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
	STAILQ_HEAD(, relay_transfer) transfers;
};

static const struct source_tuning tuning = { .retries = 2,
					     .timeout = STALL_SECONDS,
					     .io = SOURCE_IO_THREADS };

static int next(struct transfer_queue *orders, struct transfer **out)
{
	struct relay *relay = (struct relay *)orders;

	pthread_mutex_lock(&relay->lock);
	*out = (struct transfer *)STAILQ_FIRST(&relay->transfers);
	if (*out)
		STAILQ_REMOVE_HEAD(&relay->transfers, link);
	pthread_mutex_unlock(&relay->lock);
	return *out ? 1 : TRANSFERS_LATER;
}

static int put(struct transfer_queue *orders, struct transfer *transfer, uint64_t at,
	       const char *data, size_t length)
{
	(void)orders;
	memcpy(((struct relay_transfer *)transfer)->chunk->data + at, data, length);
	return 0;
}

static int end(struct transfer_queue *orders, struct transfer *transfer, bool whole)
{
	struct relay *relay = (struct relay *)orders;
	struct relay_transfer *relay_transfer = (struct relay_transfer *)transfer;

	pthread_mutex_lock(&relay->lock);
	relay_transfer->chunk->status = whole				    ? WIRE_SENT
					: transfer->error == SOURCE_CHANGED ? WIRE_CHANGED
									    : WIRE_FAILED;
	relay_transfer->call->got += whole;
	if (--relay_transfer->call->pending == 0)
		pthread_cond_signal(&relay_transfer->call->ended);
	pthread_mutex_unlock(&relay->lock);
	free(relay_transfer);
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

static struct relay *relay_open(const struct exported *exported)
{
	struct relay *relay = malloc(sizeof(*relay));
	char name[PATH_MAX];

	if (!relay)
		return NULL;
	*relay = (struct relay){
		{ next, put, end },
		exported->dataset.seed,
		exported->identity,
		exported->dataset.definition,
		.job = { NULL, &tuning, &relay->tuner, &relay->orders, .stall_timeout = STALL_SECONDS },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.transfers = STAILQ_HEAD_INITIALIZER(relay->transfers),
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

static struct relay *relay_for(const struct exported *exported)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct relay *all;
	struct relay *relay;

	pthread_mutex_lock(&lock);
	for (relay = all; relay && (relay->seed != exported->dataset.seed ||
				    relay->identity != exported->identity);)
		relay = relay->next;
	if (!relay && (relay = relay_open(exported))) {
		relay->next = all;
		all = relay;
	}
	pthread_mutex_unlock(&lock);
	return relay;
}

static bool can_relay(const struct files_chunk *chunk)
{
	return chunk->status == WIRE_UNCACHED && !(chunk->entry.locator & CS_LOCATOR_SEQUENTIAL) &&
	       wire_may_split(&chunk->entry);
}

static struct relay_transfer *slip_create(const struct exported *exported,
					  struct files_chunk *chunk, struct call *call)
{
	const struct cs_entry *entry = &chunk->entry;
	struct cs_shard holder = { 0, chunk->path, *entry };
	struct relay_transfer *relay_transfer = malloc(sizeof(*relay_transfer));

	if (!relay_transfer || (entry->shard && cs_shard_find(&exported->index, entry->shard,
							      &holder, relay_transfer->path) < 0)) {
		free(relay_transfer);
		return NULL;
	}
	relay_transfer->transfer =
		(struct transfer){ holder.path, holder.file, entry->locator + chunk->want.offset,
				   chunk->want.length, relay_transfer->why };
	/* The client joins it to other parts, of which nothing is known here but the listing. */
	if (chunk->want.length < entry->size)
		relay_transfer->transfer.seen = CS_SEEN_LISTED;
	relay_transfer->chunk = chunk;
	relay_transfer->call = call;
	return relay_transfer;
}

size_t relay_fetch(const struct exported *exported, struct files_chunk *chunks, size_t count)
{
	struct call call = { .ended = PTHREAD_COND_INITIALIZER };
	struct relay *relay;
	size_t first = 0;

	while (first < count && !can_relay(&chunks[first]))
		first++;
	if (first == count)
		return 0;
	relay = relay_for(exported);
	for (struct files_chunk *chunk = chunks + first; chunk < chunks + count; chunk++) {
		struct relay_transfer *relay_transfer;

		if (!can_relay(chunk))
			continue;
		chunk->status = WIRE_FAILED;
		if (!relay || !(relay_transfer = slip_create(exported, chunk, &call)))
			continue;
		pthread_mutex_lock(&relay->lock);
		STAILQ_INSERT_TAIL(&relay->transfers, relay_transfer, link);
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
