#include "tests/differential/random.h"

#include "tests/differential/setup.h"

static uint64_t state;

void random_seed(uint64_t seed)
{
	state = seed;
}

/* SplitMix64. */
uint64_t random_next(void)
{
	uint64_t z = state += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}

long random_below(long limit)
{
	return random_next() % limit;
}

bool one_in(long n)
{
	return random_below(n) == 0;
}

int sometimes(long n, int flag)
{
	return one_in(n) ? flag : 0;
}

static size_t any_length(void)
{
	if (one_in(2))
		return random_below(600);
	return PICK(0, 1, 4095, 4096, 4097, 8192, 16384, LENGTH_MAX);
}

/* The emulator checks nothing in a read of no bytes. */
size_t random_length(void)
{
	const size_t length = any_length();

	return length == 0 && setup.emulated ? 1 : length;
}

long random_offset(void)
{
	if (one_in(10))
		return PICK(-1, -4096, (4 << 20) - 1, 4 << 20, (4L << 30) + 1);
	if (one_in(2))
		return random_below(PICK(100, 5000, 20000));
	return PICK(0, 0, 0, 1, 4095, 4096, 4097, 16383, 16384);
}
