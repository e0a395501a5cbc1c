/*
 * Remembers the names that one archive has given so far, to count the distinct ones and to resolve
 * its hard links. To save memory, a name is known only by a 64-bit hash.
 */
#ifndef TOOLS_ARCHIVE_NAMES_H
#define TOOLS_ARCHIVE_NAMES_H

#include <stddef.h>
#include <stdint.h>

#define NAMES_MAX 10000000

/* The caller sets `locator` and `size`. */
struct name {
	uint64_t hash;	  /* 0 in a free slot */
	uint64_t locator; /* where a regular file's bytes are in the shard; 0 for anything else */
	uint64_t size;
};

/* Zero it before its first use. */
struct names {
	struct name *table;
	size_t capacity, count;
};

/*
 * Finds or adds the name. *out lasts until the next call. Returns 1 if the name is new, 0 if it is
 * not, -E2BIG if there are NAMES_MAX already, or -ENOMEM.
 */
int names_add(struct names *names, const char *path, struct name **out);
/* Returns NULL if the name has not been added. */
const struct name *names_find(const struct names *names, const char *path);
void names_release(struct names *names);

#endif
