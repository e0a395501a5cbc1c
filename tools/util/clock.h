/* Time in seconds, on a clock that only goes forward and that all processes share. */
#ifndef TOOLS_UTIL_CLOCK_H
#define TOOLS_UTIL_CLOCK_H

#include <pthread.h>

double clock_now(void);
void clock_sleep_until(double when);
/* As pthread_cond_wait(), but returns by `when` at the latest. */
void clock_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double when);

/* How long to pause after that many failed attempts: it doubles, with jitter, up to a bound. */
double clock_backoff(unsigned failures);

#endif
