/*
 * Finds what the source lets a group do with each name; see cachestore/host/read/grants.h. What the
 * source will not tell is denied.
 *
 * Threads: calls may overlap, but for group_access_init().
 */
#ifndef TOOLS_FILL_GROUP_ACCESS_H
#define TOOLS_FILL_GROUP_ACCESS_H

#include "cachestore/host/read/grants.h"
#include "tools/fill/run.h"

#define GROUP_ACCESS_RECENT_DIRS 4096

struct group_access {
	gid_t group;	     /* CS_NO_GROUP if there is nothing to judge */
	const char *tree;    /* the source's directory, or NULL if a server has it */
	const char *archive; /* its name in the tree, if that is the whole source */
	bool looks_again;    /* at the modes that entries have, since they may be old */
	_Atomic uint64_t
		open_dirs[GROUP_ACCESS_RECENT_DIRS]; /* hashes of paths that the group may search */
};

/* There is nothing to judge if the dataset is private, or its source has no modes. */
void group_access_init(struct group_access *judge, const struct fill *fill);

static inline bool group_access_is_needed(const struct group_access *judge)
{
	return judge->group != CS_NO_GROUP;
}

/* Records the grants in `entry`. A member needs its `shard`, whose own file has been judged. */
void group_access_entry(struct group_access *judge, const char *path, struct cs_entry *entry,
			const struct cs_shard *shard);

#endif
