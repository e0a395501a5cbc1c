#include "tools/util/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

static struct timespec to_timespec(double seconds)
{
	time_t whole = (time_t)seconds;

	return (struct timespec){ whole, (long)((seconds - (double)whole) * 1e9) };
}

double clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void clock_sleep_until(double when)
{
	const struct timespec until = to_timespec(when);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		continue;
}

void clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double when)
{
	const struct timespec until = to_timespec(when);

	pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until);
}

double clock_backoff(unsigned failures)
{
	double ceiling = 0.01 * (1 << MIN(failures, 9));

	return ceiling * (0.5 + 0.5 * (double)random() / RAND_MAX);
}
