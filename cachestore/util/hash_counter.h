/* Counts by 64-bit hash, in bounded memory. Private to cachestore/. */
#ifndef CACHESTORE_UTIL_HASH_COUNTER_H
#define CACHESTORE_UTIL_HASH_COUNTER_H

#include <stdint.h>

/* Keys beyond so many are not counted. */
#define CS_HASH_COUNTER_KEYS_MAX (1 << 21)

/* Empty when zeroed. */
struct cs_hash_counter {
	struct cs_hash_counter_cell *cells;
	uint64_t capacity, keys;
};

int cs_hash_counter_add(struct cs_hash_counter *counter, uint64_t key, uint64_t amount);
uint64_t cs_hash_counter_get(const struct cs_hash_counter *counter, uint64_t key);
void cs_hash_counter_release(struct cs_hash_counter *counter);

#endif
