/* XXH3 once more. On x86-64, the Makefile compiles this file alone for AVX-512. */
#include "cachestore/host/base/hash_bulk.h"

#include <stdlib.h>
/* This may call malloc, so it comes before the macros. */
#ifdef __AVX2__
#include <immintrin.h>
#endif

/* hash.c gives the reason for these. */
#define malloc(size) ((void)(size), NULL)
#define free(pointer) ((void)(pointer))
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t cs_hash_avx512(const void *data, size_t length, uint64_t seed)
{
	return XXH3_64bits_withSeed(data, length, seed);
}
