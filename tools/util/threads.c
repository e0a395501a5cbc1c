#include "tools/util/threads.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* Less than the default, so that hundreds of threads fit under a limit on data size. */
#define STACK_SIZE (1 << 20)

struct thread {
	pthread_t id;
	struct thread *next;
};

static bool start_one(struct threads *threads)
{
	struct thread *thread = malloc(sizeof(*thread));
	pthread_attr_t attributes;
	bool started;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	started = thread &&
		  pthread_create(&thread->id, &attributes, threads->work, threads->arg) == 0;
	pthread_attr_destroy(&attributes);
	if (!started) {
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
	for (unsigned started; (started = threads->started) + 1 < count;)
		if (atomic_compare_exchange_strong(&threads->started, &started, started + 1) &&
		    !start_one(threads))
			threads->started = UINT_MAX - 1;
}

void threads_lead(struct threads *threads)
{
	threads->work(threads->arg);
	/* A thread lists those that it started before it ends, so none is missed. */
	for (struct thread *thread; (thread = atomic_exchange(&threads->unjoined, NULL));)
		for (struct thread *next; thread; thread = next) {
			next = thread->next;
			pthread_join(thread->id, NULL);
			free(thread);
		}
}

void threads_run(unsigned count, void *(*work)(void *arg), void *arg)
{
	struct threads threads = { work, arg };

	threads_grow(&threads, count);
	threads_lead(&threads);
}

unsigned threads_processors(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}
