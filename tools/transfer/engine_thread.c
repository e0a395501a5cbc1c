/* Runs an engine on a thread of its own, behind a first-in, first-out queue of transfers. */
#include "tools/transfer/engine_thread.h"

#include <pthread.h>
#include <stdlib.h>

struct engine_thread {
	struct transfer_queue callbacks; /* comes first, since it is what the engine passes back */
	struct engine_thread_settings settings;
	struct tuner tuner; /* belongs to the engine */
	struct engine_settings engine_settings;
	struct engine *engine;
	pthread_t id;

	/* The lock guards the rest. The engine takes it while it holds its own. */
	pthread_mutex_t lock;
	STAILQ_HEAD(, transfer) queue;
	bool is_stopping;
};

static int next_transfer(struct transfer_queue *callbacks, struct transfer **out)
{
	struct engine_thread *thread = (struct engine_thread *)callbacks;
	int rc = TRANSFERS_LATER;

	pthread_mutex_lock(&thread->lock);
	if (!STAILQ_EMPTY(&thread->queue)) {
		*out = STAILQ_FIRST(&thread->queue);
		STAILQ_REMOVE_HEAD(&thread->queue, link);
		rc = TRANSFERS_READY;
	} else if (thread->is_stopping) {
		rc = 0;
	}
	pthread_mutex_unlock(&thread->lock);
	return rc;
}

static int put_bytes(struct transfer_queue *callbacks, struct transfer *transfer, uint64_t at,
		     const char *data, size_t length)
{
	const struct engine_thread *thread = (struct engine_thread *)callbacks;

	thread->settings.put(transfer, at, data, length);
	return 0;
}

static int end_transfer(struct transfer_queue *callbacks, struct transfer *transfer, bool whole)
{
	const struct engine_thread *thread = (struct engine_thread *)callbacks;

	thread->settings.end(thread->settings.context, transfer, whole);
	return 0;
}

static void *run_engine(void *arg)
{
	struct engine_thread *thread = arg;
	struct engine_result result;

	if (engine_serve(thread->engine, &result) < 0)
		thread->settings.die();
	return NULL;
}

static int start_engine(struct engine_thread *thread)
{
	int rc = engine_open(&thread->engine, &thread->engine_settings);

	if (rc < 0)
		return rc;
	rc = -pthread_create(&thread->id, NULL, run_engine, thread);
	if (rc < 0)
		engine_close(thread->engine);
	return rc;
}

int engine_thread_start(struct engine_thread **out, const struct engine_thread_settings *settings)
{
	struct engine_thread *thread = malloc(sizeof(*thread));
	int rc;

	if (!thread)
		return -ENOMEM;
	*thread = (struct engine_thread){
		.callbacks = { .next = next_transfer, .put = put_bytes, .end = end_transfer },
		.settings = *settings,
		.engine_settings = {
			.source = settings->source,
			.tuning = settings->tuning,
			.tuner = &thread->tuner,
			.transfers = &thread->callbacks,
			.peers = settings->peers,
			.stall_timeout = settings->stall_timeout,
		},
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.queue = STAILQ_HEAD_INITIALIZER(thread->queue),
	};
	/* A fill has used this source, so its silence is an outage and not a wrong address. */
	settings->source->is_known_to_work = true;
	tuner_init(&thread->tuner, settings->jobs, settings->source->max_jobs, true);

	rc = start_engine(thread);
	if (rc < 0) {
		free(thread);
		return rc;
	}
	*out = thread;
	return 0;
}

void engine_thread_stop(struct engine_thread *thread)
{
	pthread_mutex_lock(&thread->lock);
	thread->is_stopping = true;
	pthread_mutex_unlock(&thread->lock);
	engine_wake(thread->engine);
	pthread_join(thread->id, NULL);
	engine_close(thread->engine);
	free(thread);
}

void engine_thread_add(struct engine_thread *thread, struct transfer *transfer)
{
	pthread_mutex_lock(&thread->lock);
	STAILQ_INSERT_TAIL(&thread->queue, transfer, link);
	pthread_mutex_unlock(&thread->lock);
}

void engine_thread_wake(struct engine_thread *thread)
{
	engine_wake(thread->engine);
}
