/*
 * A set of file ids, stored as a bitmap.
 *
 * Threads: a call that changes the set must not overlap any other.
 */
#ifndef CACHESTORE_UTIL_ID_SET_H
#define CACHESTORE_UTIL_ID_SET_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#define CS_ID_SET_WORD_BITS 64

/* A zeroed set is empty, and stays so until it is initialised. */
struct cs_id_set {
	uint64_t *words;
	uint64_t limit; /* ids from this one up are never in the set */
};

/* Makes an empty set that can hold the ids below `limit`. After -ENOMEM, the set is zeroed. */
static inline int cs_id_set_init(struct cs_id_set *ids, uint64_t limit)
{
	ids->limit = 0;
	ids->words = calloc(limit / CS_ID_SET_WORD_BITS + 1, sizeof(*ids->words));
	if (!ids->words)
		return -ENOMEM;
	ids->limit = limit;
	return 0;
}

/* Frees the set's memory, and zeroes it. */
static inline void cs_id_set_release(struct cs_id_set *ids)
{
	free(ids->words);
	*ids = (struct cs_id_set){ 0 };
}

/* Returns the bit that stands for `id` in its word. */
static inline uint64_t cs_id_set_bit(uint64_t id)
{
	return UINT64_C(1) << (id % CS_ID_SET_WORD_BITS);
}

static inline bool cs_id_set_has(const struct cs_id_set *ids, uint64_t id)
{
	return id < ids->limit && (ids->words[id / CS_ID_SET_WORD_BITS] & cs_id_set_bit(id));
}

/* Returns the least id in the set from `id` on, or the set's limit if there is none. */
static inline uint64_t cs_id_set_next(const struct cs_id_set *ids, uint64_t id)
{
	while (id < ids->limit) {
		const uint64_t rest =
			ids->words[id / CS_ID_SET_WORD_BITS] >> (id % CS_ID_SET_WORD_BITS);

		if (rest != 0)
			return id + __builtin_ctzll(rest);
		id += CS_ID_SET_WORD_BITS - id % CS_ID_SET_WORD_BITS;
	}
	return ids->limit;
}

/* Adds `id` if `present` is true, and removes it otherwise. Returns whether the set changed. */
static inline bool cs_id_set_assign(struct cs_id_set *ids, uint64_t id, bool present)
{
	if (id >= ids->limit || cs_id_set_has(ids, id) == present)
		return false;
	ids->words[id / CS_ID_SET_WORD_BITS] ^= cs_id_set_bit(id);
	return true;
}

/* Adds every id of `more` to `ids`. Both sets must have been initialised with the same limit. */
static inline void cs_id_set_add_all(struct cs_id_set *ids, const struct cs_id_set *more)
{
	for (uint64_t i = 0; i <= more->limit / CS_ID_SET_WORD_BITS; i++)
		ids->words[i] |= more->words[i];
}

#endif
