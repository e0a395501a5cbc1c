#include "shim/dataset/prefix_filter.h"

#include <string.h>

#include "cachestore/host/base/hash.h"

#define NAME_BITS 4096

static _Atomic uint64_t prefix_name_lengths, prefix_names[NAME_BITS / 64]; /* only gain bits */

bool prefix_filter_may_have(const char *name, size_t length)
{
	unsigned bit;

	if (!(prefix_name_lengths >> length % 64 & 1))
		return false;
	bit = cs_hash(name, length, 0) % NAME_BITS;
	return prefix_names[bit / 64] >> bit % 64 & 1;
}

void prefix_filter_add(const char *prefix)
{
	for (size_t length; *prefix; prefix += length) {
		unsigned bit;

		length = strcspn(++prefix, "/");
		bit = cs_hash(prefix, length, 0) % NAME_BITS;
		prefix_names[bit / 64] |= UINT64_C(1) << bit % 64;
		prefix_name_lengths |= UINT64_C(1) << length % 64;
	}
}
