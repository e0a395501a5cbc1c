#include "tools/agent/cache_writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "tools/agent/write_txn.h"
#include "tools/util/clock.h"

#define WAITING_MEMORY (256 << 20)
#define POLL_SECONDS 0.02
/* Each session starts new packs, so one outlasts short pauses of the job. */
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
	struct write_txn *session;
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

void cache_writer_offer(struct cache_writer *keeper, struct chunk *chunk)
{
	if (!keeper)
		return;
	pthread_mutex_lock(&keeper->lock);
	if (keeper->count < keeper->most && keeper->memory < WAITING_MEMORY) {
		chunk_get(chunk);
		STAILQ_INSERT_TAIL(&keeper->waiting, chunk, queue_link);
		keeper->count++;
		keeper->memory += memory_of(chunk);
		pthread_cond_signal(&keeper->wake);
	}
	pthread_mutex_unlock(&keeper->lock);
}

static void end_session(struct cache_writer *keeper)
{
	write_txn_close(keeper->session);
	keeper->session = NULL;
}

/* False if the piece is to wait, since someone else has the lease. */
static bool keep(struct cache_writer *keeper, const struct chunk *chunk)
{
	int rc = 0;

	if (clock_now() < keeper->resting_until &&
	    cs_watch_count(&keeper->watch) == keeper->changes)
		return true;
	if (!keeper->session) {
		rc = write_txn_open(&keeper->session, keeper->settings);
		keeper->kept_at = clock_now();
	}
	if (rc == -EWOULDBLOCK)
		return false;
	if (rc == 0 && (rc = write_txn_keep(keeper->session, chunk)) > 0)
		keeper->kept_at = clock_now();
	if (rc < 0) {
		end_session(keeper);
		keeper->resting_until = clock_now() + REST_SECONDS;
		cs_watch_attach(&keeper->watch, keeper->settings->cache->dir);
		keeper->changes = cs_watch_count(&keeper->watch);
	}
	return true;
}

static void drop_first(struct cache_writer *keeper)
{
	struct chunk *chunk = STAILQ_FIRST(&keeper->waiting);

	STAILQ_REMOVE_HEAD(&keeper->waiting, queue_link);
	keeper->count--;
	keeper->memory -= memory_of(chunk);
	chunk_put(chunk);
}

static bool should_end_session(const struct cache_writer *keeper)
{
	const struct write_txn *session = keeper->session;

	return write_txn_is_recalled(session) ||
	       clock_now() > keeper->kept_at + (write_txn_has_drafts(session) ? DRAFT_IDLE_SECONDS
									      : IDLE_SECONDS);
}

static void *run(void *arg)
{
	struct cache_writer *keeper = arg;

	pthread_mutex_lock(&keeper->lock);
	for (bool moved = true; moved || !keeper->closing;) {
		const struct chunk *chunk;

		if (!moved && (keeper->session || keeper->count > 0))
			clock_wait_until(&keeper->wake, &keeper->lock, clock_now() + POLL_SECONDS);
		else if (!moved)
			pthread_cond_wait(&keeper->wake, &keeper->lock);
		chunk = STAILQ_FIRST(&keeper->waiting);
		pthread_mutex_unlock(&keeper->lock);

		moved = chunk && keep(keeper, chunk);
		if (keeper->session && should_end_session(keeper))
			end_session(keeper);

		pthread_mutex_lock(&keeper->lock);
		if (moved)
			drop_first(keeper);
		/* One may have come while the lock was free. */
		moved |= !chunk && keeper->count > 0;
	}
	pthread_mutex_unlock(&keeper->lock);
	end_session(keeper);
	return NULL;
}

struct cache_writer *cache_writer_open(const struct agent_settings *settings, size_t most)
{
	struct cache_writer *keeper = malloc(sizeof(*keeper));

	if (!keeper)
		return NULL;
	*keeper = (struct cache_writer){
		settings,
		most,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(keeper->waiting),
	};
	if (pthread_create(&keeper->thread, NULL, run, keeper) == 0)
		return keeper;
	free(keeper);
	return NULL;
}

void cache_writer_close(struct cache_writer *keeper)
{
	if (!keeper)
		return;
	pthread_mutex_lock(&keeper->lock);
	keeper->closing = true;
	pthread_cond_signal(&keeper->wake);
	pthread_mutex_unlock(&keeper->lock);
	pthread_join(keeper->thread, NULL);
	while (keeper->count > 0)
		drop_first(keeper);
	free(keeper);
}
