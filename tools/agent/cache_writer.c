#include "tools/agent/cache_writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "tools/agent/write_txn.h"
#include "tools/util/clock.h"

#define WAITING_MEMORY (256 << 20)
#define POLL_SECONDS 0.02
/* Each txn starts new packs, so one outlasts short pauses of the job. */
#define IDLE_SECONDS 2.0
/* Its end loses the large files that are half read, and a job may compute between two blocks. */
#define DRAFT_IDLE_SECONDS 30.0
/*
 * After a failure, or with the dataset full, it leaves the cache alone until that changes or
 * for so long.
 */
#define REST_SECONDS 10.0

struct cache_writer {
	const struct agent_settings *settings;
	size_t most;
	pthread_t thread;
	struct write_txn *txn;
	double kept_at, resting_until;
	struct cs_watch watch;
	uint64_t changes; /* the cache's count when the rest began */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t wake;
	struct chunk_queue waiting;
	size_t count;
	uint64_t memory;
	bool closing;
};

static uint64_t memory_of(const struct chunk *chunk)
{
	return chunk->in_memory ? chunk->length : 0;
}

void cache_writer_offer(struct cache_writer *writer, struct chunk *chunk)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	if (writer->count < writer->most && writer->memory < WAITING_MEMORY) {
		chunk_get(chunk);
		STAILQ_INSERT_TAIL(&writer->waiting, chunk, queue_link);
		writer->count++;
		writer->memory += memory_of(chunk);
		pthread_cond_signal(&writer->wake);
	}
	pthread_mutex_unlock(&writer->lock);
}

static void end_session(struct cache_writer *writer)
{
	write_txn_close(writer->txn);
	writer->txn = NULL;
}

/* False if the piece is to wait, since someone else has the write_lock. */
static bool keep(struct cache_writer *writer, const struct chunk *chunk)
{
	int rc = 0;

	if (clock_now() < writer->resting_until &&
	    cs_watch_count(&writer->watch) == writer->changes)
		return true;
	if (!writer->txn) {
		rc = write_txn_open(&writer->txn, writer->settings);
		writer->kept_at = clock_now();
	}
	if (rc == -EWOULDBLOCK)
		return false;
	if (rc == 0 && (rc = write_txn_store(writer->txn, chunk)) > 0)
		writer->kept_at = clock_now();
	if (rc < 0) {
		end_session(writer);
		writer->resting_until = clock_now() + REST_SECONDS;
		cs_watch_attach(&writer->watch, writer->settings->cache->dir);
		writer->changes = cs_watch_count(&writer->watch);
	}
	return true;
}

static void drop_first(struct cache_writer *writer)
{
	struct chunk *chunk = STAILQ_FIRST(&writer->waiting);

	STAILQ_REMOVE_HEAD(&writer->waiting, queue_link);
	writer->count--;
	writer->memory -= memory_of(chunk);
	chunk_put(chunk);
}

static bool should_end_session(const struct cache_writer *writer)
{
	const struct write_txn *txn = writer->txn;

	return write_txn_is_recalled(txn) ||
	       clock_now() > writer->kept_at + (write_txn_has_drafts(txn) ? DRAFT_IDLE_SECONDS
									  : IDLE_SECONDS);
}

static void *run(void *arg)
{
	struct cache_writer *writer = arg;

	pthread_mutex_lock(&writer->lock);
	for (bool moved = true; moved || !writer->closing;) {
		const struct chunk *chunk;

		if (!moved && (writer->txn || writer->count > 0))
			clock_wait_until(&writer->wake, &writer->lock, clock_now() + POLL_SECONDS);
		else if (!moved)
			pthread_cond_wait(&writer->wake, &writer->lock);
		chunk = STAILQ_FIRST(&writer->waiting);
		pthread_mutex_unlock(&writer->lock);

		moved = chunk && keep(writer, chunk);
		if (writer->txn && should_end_session(writer))
			end_session(writer);

		pthread_mutex_lock(&writer->lock);
		if (moved)
			drop_first(writer);
		/* One may have come while the lock was free. */
		moved |= !chunk && writer->count > 0;
	}
	pthread_mutex_unlock(&writer->lock);
	end_session(writer);
	return NULL;
}

struct cache_writer *cache_writer_open(const struct agent_settings *settings, size_t most)
{
	struct cache_writer *writer = malloc(sizeof(*writer));

	if (!writer)
		return NULL;
	*writer = (struct cache_writer){
		settings,
		most,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(writer->waiting),
	};
	if (pthread_create(&writer->thread, NULL, run, writer) == 0)
		return writer;
	free(writer);
	return NULL;
}

void cache_writer_close(struct cache_writer *writer)
{
	if (!writer)
		return;
	pthread_mutex_lock(&writer->lock);
	writer->closing = true;
	pthread_cond_signal(&writer->wake);
	pthread_mutex_unlock(&writer->lock);
	pthread_join(writer->thread, NULL);
	while (writer->count > 0)
		drop_first(writer);
	free(writer);
}
