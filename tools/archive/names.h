/* The names that one archive has given so far, to count them and to resolve its hard links. */
#ifndef TOOLS_ARCHIVE_NAMES_H
#define TOOLS_ARCHIVE_NAMES_H

#include <stddef.h>
#include <stdint.h>

#define NAMES_MAX 10000000

struct name {
	uint64_t hash;
	uint64_t place, size; /* of a regular file; `place` is 0 for anything else */
};

/* Zero it before first use. */
struct names {
	struct name *table;
	size_t capacity, count;
};

/* Finds or adds the name. Returns 1 if it is new, and 0 if not. -E2BIG: there are too many. */
int names_add(struct names *names, const char *path, struct name **out);
/* NULL if there is none. */
const struct name *names_find(const struct names *names, const char *path);
void names_release(struct names *names);

#endif
