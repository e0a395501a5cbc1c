/* The filter has a bit for each name's hash. A bit for each length saves hashing most names. */
#include "shim/dataset/prefix_filter.h"

#include <string.h>

#include "cachestore/host/base/hash.h"

#define WORD_BITS 64
#define NAME_BITS 4096

static _Atomic uint64_t lengths;
static _Atomic uint64_t names[NAME_BITS / WORD_BITS];

static uint64_t bit_in_word(size_t number)
{
	return UINT64_C(1) << (number % WORD_BITS);
}

static unsigned hash_name(const char *name, size_t length)
{
	return cs_hash(name, length, 0) % NAME_BITS;
}

void prefix_filter_add(const char *prefix)
{
	while (*prefix) {
		const char *name = prefix + 1;
		const size_t length = strcspn(name, "/");
		const unsigned hash = hash_name(name, length);

		names[hash / WORD_BITS] |= bit_in_word(hash);
		lengths |= bit_in_word(length);
		prefix = name + length;
	}
}

bool prefix_filter_may_have(const char *name, size_t length)
{
	unsigned hash;

	if (!(lengths & bit_in_word(length)))
		return false;
	hash = hash_name(name, length);
	return names[hash / WORD_BITS] & bit_in_word(hash);
}
