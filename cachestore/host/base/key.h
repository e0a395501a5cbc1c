/*
 * Keys of the index. Private to cachestore/.
 *
 * A key is a directory's id, big-endian, followed by a name in that directory. So the names of one
 * directory are adjacent. Before them comes a key with no name, whose value is the directory's
 * path.
 *
 * No directory has id 0. The records that are in no directory use that id: the root's has the name
 * "/", and a shard's has the name "s" followed by the shard's id.
 */
#ifndef CACHESTORE_HOST_BASE_KEY_H
#define CACHESTORE_HOST_BASE_KEY_H

#include <endian.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "cachestore/host/base/bytes.h"

#define CS_KEY_HEAD sizeof(uint64_t) /* the bytes of the directory's id */
#define CS_KEY_MAX (CS_KEY_HEAD + NAME_MAX)

/* Builds a key in `key`, and returns its bytes. `length` must be at most NAME_MAX. */
static inline struct cs_bytes cs_key_make(char key[CS_KEY_MAX], uint64_t dir, const char *name,
					  size_t length)
{
	const uint64_t head = htobe64(dir);

	memcpy(key, &head, CS_KEY_HEAD);
	memcpy(key + CS_KEY_HEAD, name, length);
	return (struct cs_bytes){ .data = key, .length = CS_KEY_HEAD + length };
}

static inline struct cs_bytes cs_key_root(char key[CS_KEY_MAX])
{
	return cs_key_make(key, 0, "/", 1);
}

static inline struct cs_bytes cs_key_shard(char key[CS_KEY_MAX], uint64_t shard)
{
	char name[1 + sizeof(shard)] = "s";

	memcpy(name + 1, &shard, sizeof(shard));
	return cs_key_make(key, 0, name, sizeof(name));
}

/* The rest take a key of at least CS_KEY_HEAD bytes. */

static inline uint64_t cs_key_dir(struct cs_bytes key)
{
	uint64_t head;

	memcpy(&head, key.data, CS_KEY_HEAD);
	return be64toh(head);
}

static inline struct cs_bytes cs_key_name(struct cs_bytes key)
{
	return (struct cs_bytes){
		.data = key.data + CS_KEY_HEAD,
		.length = key.length - CS_KEY_HEAD,
	};
}

static inline bool cs_key_is_shard(struct cs_bytes key)
{
	return cs_key_dir(key) == 0 && key.length > CS_KEY_HEAD && key.data[CS_KEY_HEAD] == 's';
}

#endif
