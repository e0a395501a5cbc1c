#include "tools/net/straggler.h"

#include <sys/param.h>

#define SLOW_FACTOR 4
#define SLOW_SECONDS_MIN 0.05 /* less than this may be the scheduler's doing */
#define HOPELESS_SECONDS_MIN 1.0
#define SAMPLES_MIN 4
#define STRIKES_MAX 3
#define MEDIAN_STEP 1.05

static unsigned size_class_of(uint64_t bytes)
{
	return 63 - __builtin_clzll(bytes | 0xffff);
}

static bool is_slow(const struct straggler *straggler, unsigned size_class, double seconds)
{
	return straggler->samples[size_class] >= SAMPLES_MIN &&
	       seconds > MAX(SLOW_FACTOR * straggler->median[size_class], SLOW_SECONDS_MIN);
}

void straggler_note(struct straggler *straggler, uint16_t port, uint64_t bytes, double seconds)
{
	const unsigned size_class = size_class_of(bytes);
	double *median = &straggler->median[size_class];

	pthread_mutex_lock(&straggler->lock);
	straggler->strikes[port] =
		is_slow(straggler, size_class, seconds) ? straggler->strikes[port] + 1 : 0;
	/* Equal steps up and down settle where half of the samples lie on each side. */
	if (straggler->samples[size_class] < SAMPLES_MIN)
		*median += (seconds - *median) / ++straggler->samples[size_class];
	else
		*median *= seconds > *median ? MEDIAN_STEP : 1 / MEDIAN_STEP;
	pthread_mutex_unlock(&straggler->lock);
}

bool straggler_condemns(struct straggler *straggler, uint16_t port)
{
	bool condemned;

	pthread_mutex_lock(&straggler->lock);
	condemned = straggler->strikes[port] >= STRIKES_MAX;
	if (condemned)
		straggler->strikes[port] = 0;
	pthread_mutex_unlock(&straggler->lock);
	return condemned;
}

bool straggler_is_hopeless(struct straggler *straggler, uint64_t bytes, uint64_t received,
			   double seconds)
{
	const double left =
		received ? seconds * (double)(bytes - MIN(received, bytes)) / (double)received
			 : seconds;
	const unsigned size_class = size_class_of(bytes);
	bool hopeless;

	pthread_mutex_lock(&straggler->lock);
	hopeless = seconds > MAX(HOPELESS_SECONDS_MIN, straggler->median[size_class]) &&
		   is_slow(straggler, size_class, left);
	pthread_mutex_unlock(&straggler->lock);
	return hopeless;
}
