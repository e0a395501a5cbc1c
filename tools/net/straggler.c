/*
 * Keeps an estimate of the median time of a request, for each power of two of its size. A request
 * is slow if it takes several times that median, and a connection is a straggler after a few slow
 * requests in a row.
 */
#include "tools/net/straggler.h"

#include <sys/param.h>

#define SLOW_FACTOR 4
#define SLOW_SECONDS_MIN 0.05 /* a shorter delay may be the scheduler's doing */
#define SLOW_STREAK_MAX 3
#define HOPELESS_SECONDS_MIN 1.0
#define SAMPLES_MIN 4
#define MEDIAN_STEP 1.05
#define SMALL_BYTES_MAX 0xffff /* all requests up to this size are in one class */

/* Returns the position of the size's highest bit. */
static unsigned size_class_of(uint64_t bytes)
{
	return 63 - __builtin_clzll(MAX(bytes, SMALL_BYTES_MAX));
}

static bool is_slow(const struct straggler *straggler, unsigned size_class, double seconds)
{
	return straggler->samples[size_class] >= SAMPLES_MIN &&
	       seconds > MAX(SLOW_FACTOR * straggler->median[size_class], SLOW_SECONDS_MIN);
}

/*
 * The estimate starts as the mean of the first few samples. Then each sample moves it up or down by
 * the same factor, so it settles where half of the samples lie on each side.
 */
static void update_median(struct straggler *straggler, unsigned size_class, double seconds)
{
	double *median = &straggler->median[size_class];
	unsigned *samples = &straggler->samples[size_class];

	if (*samples < SAMPLES_MIN) {
		(*samples)++;
		*median += (seconds - *median) / *samples;
	} else if (seconds > *median) {
		*median *= MEDIAN_STEP;
	} else {
		*median /= MEDIAN_STEP;
	}
}

void straggler_note(struct straggler *straggler, uint16_t port, uint64_t bytes, double seconds)
{
	const unsigned size_class = size_class_of(bytes);

	pthread_mutex_lock(&straggler->lock);
	if (is_slow(straggler, size_class, seconds))
		straggler->slow_streak[port]++;
	else
		straggler->slow_streak[port] = 0;
	update_median(straggler, size_class, seconds);
	pthread_mutex_unlock(&straggler->lock);
}

bool straggler_should_replace(struct straggler *straggler, uint16_t port)
{
	bool is_straggler;

	pthread_mutex_lock(&straggler->lock);
	is_straggler = straggler->slow_streak[port] >= SLOW_STREAK_MAX;
	if (is_straggler)
		straggler->slow_streak[port] = 0;
	pthread_mutex_unlock(&straggler->lock);
	return is_straggler;
}

/* A request that has received nothing is taken to need as long again as it has had. */
static double estimate_seconds_left(uint64_t bytes, uint64_t received, double seconds)
{
	const uint64_t missing = bytes - MIN(received, bytes);

	if (received == 0)
		return seconds;
	return seconds * (double)missing / (double)received;
}

bool straggler_is_hopeless(struct straggler *straggler, uint64_t bytes, uint64_t received,
			   double seconds)
{
	const double seconds_left = estimate_seconds_left(bytes, received, seconds);
	const unsigned size_class = size_class_of(bytes);
	bool is_overdue, is_hopeless;

	pthread_mutex_lock(&straggler->lock);
	is_overdue = seconds > MAX(HOPELESS_SECONDS_MIN, straggler->median[size_class]);
	is_hopeless = is_overdue && is_slow(straggler, size_class, seconds_left);
	pthread_mutex_unlock(&straggler->lock);
	return is_hopeless;
}
