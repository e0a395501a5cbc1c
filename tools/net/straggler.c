#include "tools/net/straggler.h"

#include <sys/param.h>

#define SLOW_FACTOR 4
#define SLOW_SECONDS_MIN 0.05 /* less than this may be the scheduler's doing */
#define HOPELESS_SECONDS_MIN 1.0
#define SAMPLES_MIN 4
#define STRIKES_MAX 3
#define MEDIAN_STEP 1.05

static unsigned class_of(uint64_t bytes)
{
	return 63 - __builtin_clzll(bytes | 0xffff);
}

static bool is_slow(const struct straggler *pace, unsigned class, double seconds)
{
	return pace->samples[class] >= SAMPLES_MIN &&
	       seconds > MAX(SLOW_FACTOR * pace->median[class], SLOW_SECONDS_MIN);
}

void straggler_note(struct straggler *pace, uint16_t port, uint64_t bytes, double seconds)
{
	const unsigned class = class_of(bytes);
	double *median = &pace->median[class];

	pthread_mutex_lock(&pace->lock);
	pace->strikes[port] = is_slow(pace, class, seconds) ? pace->strikes[port] + 1 : 0;
	/* Equal steps up and down settle where half of the samples lie on each side. */
	if (pace->samples[class] < SAMPLES_MIN)
		*median += (seconds - *median) / ++pace->samples[class];
	else
		*median *= seconds > *median ? MEDIAN_STEP : 1 / MEDIAN_STEP;
	pthread_mutex_unlock(&pace->lock);
}

bool straggler_condemns(struct straggler *pace, uint16_t port)
{
	bool condemned;

	pthread_mutex_lock(&pace->lock);
	condemned = pace->strikes[port] >= STRIKES_MAX;
	if (condemned)
		pace->strikes[port] = 0;
	pthread_mutex_unlock(&pace->lock);
	return condemned;
}

bool straggler_is_hopeless(struct straggler *pace, uint64_t bytes, uint64_t received,
			   double seconds)
{
	const double left =
		received ? seconds * (double)(bytes - MIN(received, bytes)) / (double)received
			 : seconds;
	const unsigned class = class_of(bytes);
	bool hopeless;

	pthread_mutex_lock(&pace->lock);
	hopeless = seconds > MAX(HOPELESS_SECONDS_MIN, pace->median[class]) &&
		   is_slow(pace, class, left);
	pthread_mutex_unlock(&pace->lock);
	return hopeless;
}
