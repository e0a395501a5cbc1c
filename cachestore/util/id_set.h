/* A set of the ids of files, at one bit each. Threads: calls that change it must not overlap. */
#ifndef CACHESTORE_UTIL_ID_SET_H
#define CACHESTORE_UTIL_ID_SET_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Empty when zeroed. */
struct cs_id_set {
	uint64_t *words;
	uint64_t limit;
};

/* Makes room for the ids below `limit`. Others are never in it. */
static inline int cs_id_set_init(struct cs_id_set *ids, uint64_t limit)
{
	ids->words = calloc(limit / 64 + 1, sizeof(*ids->words));
	ids->limit = ids->words ? limit : 0;
	return ids->words ? 0 : -ENOMEM;
}

static inline void cs_id_set_release(struct cs_id_set *ids)
{
	free(ids->words);
	*ids = (struct cs_id_set){ 0 };
}

static inline bool cs_id_set_has(const struct cs_id_set *ids, uint64_t id)
{
	return id < ids->limit && (ids->words[id / 64] >> id % 64 & 1);
}

/* Returns whether that changed it. */
static inline bool cs_id_set_assign(struct cs_id_set *ids, uint64_t id, bool present)
{
	if (id >= ids->limit || cs_id_set_has(ids, id) == present)
		return false;
	ids->words[id / 64] ^= UINT64_C(1) << id % 64;
	return true;
}

/* Both have the same limit. */
static inline void cs_id_set_add_all(struct cs_id_set *ids, const struct cs_id_set *more)
{
	for (uint64_t i = 0; i <= more->limit / 64; i++)
		ids->words[i] |= more->words[i];
}

#endif
