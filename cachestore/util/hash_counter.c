/*
 * A hash table with linear probing. It doubles in size so that it is never more than half full, and
 * so every probe ends at a free cell or sooner.
 */
#include "cachestore/util/hash_counter.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_CAPACITY 256

/* A cell is free while its count is 0. */
struct cs_hash_counter_cell {
	uint64_t key, count;
};

/* Returns the key's cell, or else the free cell in which the key belongs. */
static struct cs_hash_counter_cell *find_cell(const struct cs_hash_counter *counter, uint64_t key)
{
	for (uint64_t probe = key;; probe++) {
		struct cs_hash_counter_cell *cell = &counter->cells[probe % counter->capacity];

		if (cell->count == 0 || cell->key == key)
			return cell;
	}
}

static int grow(struct cs_hash_counter *counter)
{
	struct cs_hash_counter larger = {
		.capacity = counter->capacity > 0 ? 2 * counter->capacity : FIRST_CAPACITY,
		.keys = counter->keys,
	};

	larger.cells = calloc(larger.capacity, sizeof(*larger.cells));
	if (!larger.cells)
		return -ENOMEM;
	for (uint64_t i = 0; i < counter->capacity; i++)
		if (counter->cells[i].count > 0)
			*find_cell(&larger, counter->cells[i].key) = counter->cells[i];
	free(counter->cells);
	*counter = larger;
	return 0;
}

int cs_hash_counter_add(struct cs_hash_counter *counter, uint64_t key, uint64_t amount)
{
	struct cs_hash_counter_cell *cell;

	if (cs_hash_counter_get(counter, key) == 0) {
		if (amount == 0 || counter->keys == CS_HASH_COUNTER_KEYS_MAX)
			return 0;
		if (2 * counter->keys == counter->capacity) {
			const int rc = grow(counter);

			if (rc < 0)
				return rc;
		}
		counter->keys++;
	}
	cell = find_cell(counter, key);
	cell->key = key;
	cell->count += amount;
	return 0;
}

uint64_t cs_hash_counter_get(const struct cs_hash_counter *counter, uint64_t key)
{
	return counter->cells ? find_cell(counter, key)->count : 0;
}

void cs_hash_counter_release(struct cs_hash_counter *counter)
{
	free(counter->cells);
	*counter = (struct cs_hash_counter){ 0 };
}
