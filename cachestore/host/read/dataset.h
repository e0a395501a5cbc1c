/* A dataset's identity and its definition: where it comes from, and where it is served. */
#ifndef CACHESTORE_HOST_READ_DATASET_H
#define CACHESTORE_HOST_READ_DATASET_H

#include "cachestore/host/read/cache.h"

#define CS_DEFINITION_MAX (64 << 10)

/* The keys that readers use. The fill keeps its own beside them. */
#define CS_KEY_PREFIX "prefix"
#define CS_KEY_SOURCE "source"
#define CS_KEY_IMMUTABLE "immutable"
#define CS_KEY_FOLLOW_LINKS "follow-links"
#define CS_KEY_UNPACK "unpack"
#define CS_KEY_NODES "members" /* of a pool, with commas between; see pool.h */
#define CS_KEY_SELF "self"
/*
 * Those that writers use. Sizes are in bytes, the least free space may end in '%', and a group
 * is a number.
 */
#define CS_KEY_MAX_SIZE "max-size"
#define CS_KEY_MIN_FREE "min-free"
#define CS_KEY_SHARE "share"

/* An ordered list of keys and values, in which a key may repeat. Empty when zeroed. */
struct cs_definition {
	size_t length;
	char text[CS_DEFINITION_MAX];
};

/* -E2BIG: the definition is full. */
int cs_definition_add(struct cs_definition *definition, const char *key, const char *value);
/* The first value of `key` after the value `after`, or after the start if that is NULL. */
const char *cs_definition_get(const struct cs_definition *definition, const char *key,
			      const char *after);
/* Gives a key that does not repeat a new value, at the end, or with NULL none. */
int cs_definition_replace(struct cs_definition *definition, const char *key, const char *value);
bool cs_definition_equal(const struct cs_definition *a, const struct cs_definition *b);

/* Holds no resources. Its cache must outlive it. */
struct cs_dataset {
	const struct cs_cache *cache;
	char name[CS_NAME_MAX];
	char dir[CS_PATH_MAX];
	uint8_t uuid[16];
	uint64_t seed; /* a hash of the UUID */
	struct cs_definition definition;
};

/* Reads the dataset of that name. -ENOENT: there is none. */
int cs_dataset_read(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name);
/* The same, from the second copy that is kept in case the first is damaged. */
int cs_dataset_read_copy(struct cs_dataset *dataset, const struct cs_cache *cache,
			 const char *name);
/* Checks that a file, if there is one, is a dataset's sound header. */
int cs_dataset_check_at(const char *path);
/* Gives a dataset that is to be staged a new identity. Writes nothing. */
int cs_dataset_init(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name);
/* Stores the identity and the definition, atomically. */
int cs_dataset_write(const struct cs_dataset *dataset);

#endif
