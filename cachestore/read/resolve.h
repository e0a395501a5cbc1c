/*
 * Finds what a path names in a dataset, following symbolic links as a job would, but from the index
 * alone. Nothing here makes a system call.
 */
#ifndef CACHESTORE_READ_RESOLVE_H
#define CACHESTORE_READ_RESOLVE_H

#include "cachestore/host/read/grants.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct cs_resolver {
	const struct cs_index *index;
	const char *prefix;
	gid_t group; /* must be allowed to search each directory, unless it is CS_NO_GROUP */

	unsigned links;	       /* the number followed so far; a later call adds to it */
	struct cs_entry entry; /* the result, which is never a link */
	uint64_t position;     /* the result's position for cs_index_at(), or 0 for the root */
};

/*
 * Resolves an absolute path, and sets the resolver's `entry` and `position`. The index knows
 * nothing outside the prefix, so every name there is assumed to be a directory.
 *
 * -EXDEV: the path leads out of the dataset, and `path` has been replaced with where it leads.
 * -EBADMSG: the index is damaged. Any other error is the one that the kernel would give.
 */
int cs_resolve(struct cs_resolver *resolver, char path[PATH_MAX]);

#endif
