/* A dataset's identity and its definition: where it comes from, and where it is served. */
#ifndef CACHESTORE_HOST_READ_DATASET_H
#define CACHESTORE_HOST_READ_DATASET_H

#include "cachestore/host/read/cache.h"

#define CS_DEFINITION_MAX (64 << 10)

/* The keys that readers use. The fill keeps more keys beside them; see docs/format.md. */
#define CS_KEY_PREFIX "prefix"
#define CS_KEY_SOURCE "source"
#define CS_KEY_IMMUTABLE "immutable"
#define CS_KEY_FOLLOW_LINKS "follow-links"
#define CS_KEY_UNPACK "unpack"
#define CS_KEY_NODES "members" /* the nodes of a pool, with commas between */
#define CS_KEY_SELF "self"     /* which of them this node is */
/*
 * The keys that writers use. Sizes are in bytes, but min-free may also be a number and '%'. The
 * value of share is a group's number.
 */
#define CS_KEY_MAX_SIZE "max-size"
#define CS_KEY_MIN_FREE "min-free"
#define CS_KEY_SHARE "share"

/*
 * A list of keys and values, in which a key may repeat. The text is a series of "key=value"
 * strings, each with its NUL. It is empty when zeroed.
 */
struct cs_definition {
	size_t length;
	char text[CS_DEFINITION_MAX];
};

/* Appends a key and its value. -E2BIG: the definition is full. */
int cs_definition_add(struct cs_definition *definition, const char *key, const char *value);
/*
 * Returns the first value of `key`, or NULL. To get the next one, pass the previous result as
 * `after`, which is otherwise NULL. The result points into the definition.
 */
const char *cs_definition_get(const struct cs_definition *definition, const char *key,
			      const char *after);

/* A dataset holds no resources, so it needs no closing. Its cache must outlive it. */
struct cs_dataset {
	const struct cs_cache *cache;
	char name[CS_NAME_MAX];
	char dir[CS_PATH_MAX];
	uint8_t uuid[16];
	uint64_t seed;	  /* a hash of the UUID */
	uint32_t version; /* the format's, in its `dataset` file */
	struct cs_definition definition;
};

/* Reads the dataset of that name. -ENOENT: there is none. */
int cs_dataset_read(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name);

/* The rest are the steps of cs_dataset_read(). The tools use them to make and check datasets. */

/* Points `dataset` at the directory `dir`/`name` of the cache, with an empty definition. */
void cs_dataset_set_name(struct cs_dataset *dataset, const struct cs_cache *cache, const char *dir,
			 const char *name);
/* As cs_dataset_read(), from the file of that name in the dataset's directory. */
int cs_dataset_read_from(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name,
			 const char *file);
/* Reads just the identity and the definition, from a file that is open. */
int cs_dataset_read_fd(struct cs_dataset *dataset, int fd);

#endif
