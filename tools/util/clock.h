/* Time in seconds, on a clock that only goes forward and that all processes share. */
#ifndef TOOLS_UTIL_CLOCK_H
#define TOOLS_UTIL_CLOCK_H

#include <pthread.h>

double clock_now(void);
void clock_sleep_until(double when);
/* Waits as pthread_cond_wait() does, but returns by `when` at the latest. */
void clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double when);

/*
 * Returns the seconds to pause after that many failed attempts. The pause is partly random, and
 * doubles with each failure, up to about 5 seconds.
 */
double clock_backoff(unsigned failures);

#endif
