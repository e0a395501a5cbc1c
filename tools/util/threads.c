#include "tools/util/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

/* Less than the default, so that hundreds of threads fit under a limit on data size. */
#define STACK_SIZE (1 << 20)

void threads_run(unsigned count, void *(*work)(void *arg), void *arg)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t attributes;
	unsigned started = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	while (threads && started + 1 < count &&
	       pthread_create(&threads[started], &attributes, work, arg) == 0)
		started++;
	pthread_attr_destroy(&attributes);

	work(arg);
	while (started > 0)
		pthread_join(threads[--started], NULL);
	free(threads);
}

unsigned threads_processors(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}
