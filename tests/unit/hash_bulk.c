#include "cachestore/host/base/hash_bulk.h"

#include "cachestore/host/base/hash.h"
#include "tests/unit/support.h"

Test(hash_bulk, it_agrees_with_the_plain_hash_at_any_length_and_alignment)
{
	static char data[5000];

	random_fill(data, sizeof(data));
	for (size_t length = 0; length < sizeof(data) - 64; length++) {
		const char *start = data + length % 64;

		check(cs_hash_bulk(start, length, length) == cs_hash(start, length, length), "%zu",
		      length);
	}
}
