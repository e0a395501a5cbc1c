/*
 * Chooses the hash's code for the processor. It asks at the first use, since that is slow in a
 * virtual machine, and __builtin_cpu_supports() would have every process ask as it starts.
 */
#include "cachestore/host/base/hash_bulk.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "cachestore/host/base/hash.h"

#ifdef __x86_64__
#include <cpuid.h>

/* The leaves of cpuid, and the bits that say that the kernel saves the SSE and AVX registers. */
#define LEAF_FEATURES 1
#define LEAF_MORE_FEATURES 7
#define SAVES_AVX_STATE 6

static bool has_avx2(void)
{
	unsigned a, b, c, d;

	/* Every processor with AVX has the second of these leaves. */
	__cpuid(LEAF_FEATURES, a, b, c, d);
	if (!(c & bit_OSXSAVE) || !(c & bit_AVX))
		return false;
	__asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
	if ((a & SAVES_AVX_STATE) != SAVES_AVX_STATE)
		return false;
	__cpuid_count(LEAF_MORE_FEATURES, 0, a, b, c, d);
	return b & bit_AVX2;
}
#else
static bool has_avx2(void)
{
	return false;
}
#endif

uint64_t cs_hash_bulk(const void *data, size_t length, uint64_t seed)
{
	static uint64_t (*_Atomic hash)(const void *data, size_t length, uint64_t seed);

	if (!hash)
		hash = has_avx2() ? cs_hash_avx2 : cs_hash;
	return hash(data, length, seed);
}
