/*
 * The kernel's table of mounts, as the calling thread sees it. Reading it touches no file system
 * but /proc, so it cannot hang on a server that is down. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_BASE_MOUNTINFO_H
#define CACHESTORE_HOST_BASE_MOUNTINFO_H

#include <stdint.h>

#include "cachestore/host/base/lines.h"

/* One mount. Its strings are valid only during the call of `visit`. */
struct cs_mountinfo {
	uint64_t id, parent_id;
	uint64_t dev;
	const char *root;  /* the directory, within the file system, that is mounted */
	const char *point; /* the path at which it is mounted */
	const char *type, *source;
	const char *options; /* of the file system, with commas between */
};

/*
 * Calls `visit` for each mount. Returns the first result of `visit` that is not 0, or 0 after the
 * last mount, or a negative errno. `buffer` is scratch space.
 */
int cs_mountinfo_each(char buffer[CS_LINE_MAX],
		      int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg);
/* The same, for the table at `path`. */
int cs_mountinfo_each_in(const char *path, char buffer[CS_LINE_MAX],
			 int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg);

#endif
