#include "cachestore/host/base/hash_bulk.h"

#include "cachestore/host/base/hash.h"
#include "tests/unit/support.h"

static void check_agreement(uint64_t (*hash)(const void *data, size_t length, uint64_t seed))
{
	static char data[5000];

	random_fill(data, sizeof(data));
	for (size_t length = 0; length < sizeof(data) - 64; length++) {
		const char *start = data + length % 64;

		check(hash(start, length, length) == cs_hash(start, length, length), "%zu", length);
	}
}

Test(hash_bulk, it_agrees_with_the_plain_hash_at_any_length_and_alignment)
{
	check_agreement(cs_hash_bulk);
#ifdef __x86_64__
	/* A processor that has AVX-512 would otherwise leave this code untested. */
	if (__builtin_cpu_supports("avx2"))
		check_agreement(cs_hash_avx2);
#endif
}
