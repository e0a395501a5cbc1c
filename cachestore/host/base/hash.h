/* The hashes of the format. All are XXH3, and none makes a system call. */
#ifndef CACHESTORE_HOST_BASE_HASH_H
#define CACHESTORE_HOST_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

#define CS_CHECKSUM_BLOCK (1 << 20)

uint64_t cs_hash(const void *data, size_t length, uint64_t seed);

/*
 * Returns the checksum of the part of file `id` that starts at `offset`, which must be a multiple
 * of CS_CHECKSUM_BLOCK. `seed` is the dataset's. The checksum of a whole file is the sum of those
 * of its parts, so the parts can arrive in any order.
 */
uint64_t cs_checksum(uint64_t seed, uint64_t id, uint64_t offset, const void *data, size_t length);

#endif
