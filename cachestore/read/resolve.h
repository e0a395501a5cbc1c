/*
 * Finds what a path names in a dataset, following symbolic links as a job would, but from the index
 * alone. Nothing here makes a system call.
 */
#ifndef CACHESTORE_READ_RESOLVE_H
#define CACHESTORE_READ_RESOLVE_H

#include "cachestore/host/read/grants.h"

/* Set the first three fields, and zero the rest. */
struct cs_resolver {
	const struct cs_index *index;
	const char *prefix;
	gid_t group; /* whose grants must allow each directory to be searched, or CS_NO_GROUP */

	unsigned links;	       /* followed so far; a further call goes on counting */
	struct cs_entry entry; /* what the path names, which is never a link */
	uint64_t position;     /* of that, for cs_index_at(); 0 for the root */
};

/*
 * Resolves an absolute path. Outside the prefix it takes every name for a directory.
 *
 * -EXDEV: the path leads out of the dataset, and `path` has been replaced with where it leads.
 * Other errors are the kernel's, or -EBADMSG.
 */
int cs_resolve(struct cs_resolver *resolver, char path[PATH_MAX]);

#endif
