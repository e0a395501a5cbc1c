/* cs_hash() for kilobytes or more. It has the same result, and uses the widest vectors that pay. */
#ifndef CACHESTORE_HOST_BASE_HASH_BULK_H
#define CACHESTORE_HOST_BASE_HASH_BULK_H

#include <stddef.h>
#include <stdint.h>

uint64_t cs_hash_bulk(const void *data, size_t length, uint64_t seed);

/* These are for cs_hash_bulk() alone, which knows whether the processor can run them. */
uint64_t cs_hash_avx2(const void *data, size_t length, uint64_t seed);
uint64_t cs_hash_avx512(const void *data, size_t length, uint64_t seed);

#endif
