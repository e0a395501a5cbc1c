/*
 * Numbers that are packed into any number of bits, with the least significant bit first. Private to
 * cachestore/. A number's `width` is at most CS_BITS_NARROW_MAX, or is 64.
 */
#ifndef CACHESTORE_HOST_BASE_BITS_H
#define CACHESTORE_HOST_BASE_BITS_H

#include <limits.h>

#include "cachestore/host/base/bytes.h"

/* One load gets a number of up to this many bits, wherever it starts in a byte. */
#define CS_BITS_NARROW_MAX 56
#define CS_BITS_WIDE 64

/* Returns the least width that holds every number up to `highest`. */
static inline unsigned cs_bits_width(uint64_t highest)
{
	if (highest == 0)
		return 0;
	if (highest >> CS_BITS_NARROW_MAX)
		return CS_BITS_WIDE;
	return CS_BITS_WIDE - __builtin_clzll(highest);
}

/* Gets the number that starts at bit `at`. This may read up to 8 bytes past its end. */
static inline uint64_t cs_bits_get(const char *data, size_t at, unsigned width)
{
	const char *first = data + at / CHAR_BIT;
	const unsigned shift = at % CHAR_BIT;
	const uint64_t low = cs_bytes_word(first) >> shift;

	if (width <= CS_BITS_NARROW_MAX)
		return low & ((UINT64_C(1) << width) - 1);
	return low | cs_bytes_word(first + 1) << (CHAR_BIT - shift);
}

/* Stores a number at bit `at`, where the bits must be zeros. It must fit the width there. */
static inline void cs_bits_put(void *data, size_t at, uint64_t number)
{
	unsigned char *byte = (unsigned char *)data + at / CHAR_BIT;
	unsigned shift = at % CHAR_BIT;

	for (; number != 0; byte++) {
		*byte |= number << shift;
		number >>= CHAR_BIT - shift;
		shift = 0;
	}
}

#endif
