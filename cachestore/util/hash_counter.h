/*
 * A table of counts in bounded memory. Private to cachestore/.
 *
 * The keys must already be hashes, because the table does not mix them again.
 * Threads: a call that changes the table must not overlap any other.
 */
#ifndef CACHESTORE_UTIL_HASH_COUNTER_H
#define CACHESTORE_UTIL_HASH_COUNTER_H

#include <stdint.h>

/* Once the table has this many keys, it ignores new ones, so their counts stay 0. */
#define CS_HASH_COUNTER_KEYS_MAX (1 << 21)

/* A zeroed counter is empty and ready to use. */
struct cs_hash_counter {
	struct cs_hash_counter_cell *cells;
	uint64_t capacity; /* the number of cells */
	uint64_t keys;	   /* the number of cells in use */
};

/* Adds `amount` to the key's count. Returns 0 or -ENOMEM. */
int cs_hash_counter_add(struct cs_hash_counter *counter, uint64_t key, uint64_t amount);
/* Returns the key's count, which is 0 for a key that the table does not have. */
uint64_t cs_hash_counter_get(const struct cs_hash_counter *counter, uint64_t key);
/* Frees the table's memory, and leaves it empty. */
void cs_hash_counter_release(struct cs_hash_counter *counter);

#endif
