/* A hash table with linear probing. Its capacity is a power of two, and it is at most 3/4 full. */
#include "tools/archive/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cachestore/host/base/hash.h"

#define FIRST_CAPACITY 1024

/* The result is never 0, which marks a free slot. */
static uint64_t hash_of(const char *path)
{
	const uint64_t hash = cs_hash(path, strlen(path), 0);

	return hash != 0 ? hash : 1;
}

/* Returns the slot that has this hash, or else the free slot that it would take. */
static struct name *probe(const struct names *names, uint64_t hash)
{
	size_t at = hash & (names->capacity - 1);

	while (names->table[at].hash && names->table[at].hash != hash)
		at = (at + 1) & (names->capacity - 1);
	return &names->table[at];
}

static int grow(struct names *names)
{
	struct names larger = {
		.capacity = MAX(2 * names->capacity, FIRST_CAPACITY),
		.count = names->count,
	};

	larger.table = calloc(larger.capacity, sizeof(*larger.table));
	if (!larger.table)
		return -ENOMEM;
	for (size_t i = 0; i < names->capacity; i++)
		if (names->table[i].hash)
			*probe(&larger, names->table[i].hash) = names->table[i];
	free(names->table);
	*names = larger;
	return 0;
}

int names_add(struct names *names, const char *path, struct name **out)
{
	const uint64_t hash = hash_of(path);

	if (names->count >= NAMES_MAX)
		return -E2BIG;
	if (4 * names->count >= 3 * names->capacity) {
		const int rc = grow(names);

		if (rc < 0)
			return rc;
	}
	*out = probe(names, hash);
	if ((*out)->hash)
		return 0;
	(*out)->hash = hash;
	names->count++;
	return 1;
}

const struct name *names_find(const struct names *names, const char *path)
{
	const struct name *name;

	if (names->count == 0)
		return NULL;
	name = probe(names, hash_of(path));
	return name->hash ? name : NULL;
}

void names_release(struct names *names)
{
	free(names->table);
}
