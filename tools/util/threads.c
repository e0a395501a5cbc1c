/*
 * Starts and joins worker threads. Any worker may start more, so each new thread is pushed onto a
 * list without a lock, and the caller's thread joins them all once its own work is done.
 */
#include "tools/util/threads.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* The stack is smaller than the default, so that hundreds fit under a limit on data size. */
#define STACK_SIZE (1 << 20)
/* `started` is set to this after a failure, so that no more threads are tried. */
#define NO_MORE_THREADS (UINT_MAX - 1)

struct thread {
	pthread_t id;
	struct thread *next;
};

static bool start_thread(struct threads *threads)
{
	struct thread *thread = malloc(sizeof(*thread));
	pthread_attr_t attributes;
	int rc;

	if (!thread)
		return false;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	rc = pthread_create(&thread->id, &attributes, threads->work, threads->arg);
	pthread_attr_destroy(&attributes);
	if (rc != 0) {
		free(thread);
		return false;
	}
	thread->next = threads->unjoined;
	while (!atomic_compare_exchange_weak(&threads->unjoined, &thread->next, thread))
		continue;
	return true;
}

void threads_grow(struct threads *threads, unsigned count)
{
	for (unsigned started = threads->started; started + 1 < count; started = threads->started) {
		/* Of several callers, the one that raises the count starts the thread. */
		if (!atomic_compare_exchange_strong(&threads->started, &started, started + 1))
			continue;
		if (!start_thread(threads))
			threads->started = NO_MORE_THREADS;
	}
}

static void join_list(struct thread *thread)
{
	while (thread) {
		struct thread *next = thread->next;

		pthread_join(thread->id, NULL);
		free(thread);
		thread = next;
	}
}

void threads_run_and_join(struct threads *threads)
{
	threads->work(threads->arg);
	/* Before a thread ends, it has put those that it started on the list, so none is missed. */
	while (threads->unjoined)
		join_list(atomic_exchange(&threads->unjoined, NULL));
}

void threads_run(unsigned count, void *(*work)(void *arg), void *arg)
{
	struct threads threads = { .work = work, .arg = arg };

	threads_grow(&threads, count);
	threads_run_and_join(&threads);
}

unsigned threads_processors(void)
{
	cpu_set_t set;

	if (sched_getaffinity(0, sizeof(set), &set) != 0)
		return 1;
	return CPU_COUNT(&set);
}
