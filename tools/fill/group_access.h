/*
 * Finds the grants of each name: what the source lets a group do with it. They are described in
 * cachestore/host/read/grants.h. Whatever the source will not tell is denied.
 *
 * Threads: calls may overlap, except group_access_init().
 */
#ifndef TOOLS_FILL_GROUP_ACCESS_H
#define TOOLS_FILL_GROUP_ACCESS_H

#include "cachestore/host/read/grants.h"
#include "tools/fill/fill_source.h"

#define GROUP_ACCESS_RECENT_DIRS 4096

struct group_access {
	gid_t group;		 /* CS_NO_GROUP if no grants are needed */
	const char *tree;	 /* the source's directory, or NULL if a server has the files */
	const char *archive;	 /* as in struct fill_source */
	bool modes_may_be_stale; /* the entries are from an index, so stat() is called too */
	/* The hashes of recent directories that the group may search. */
	_Atomic uint64_t searchable_dirs[GROUP_ACCESS_RECENT_DIRS];
};

void group_access_init(struct group_access *access, const struct fill_source *source);

/* No grants are needed if the dataset is private, or its source has no modes. */
static inline bool group_access_is_needed(const struct group_access *access)
{
	return access->group != CS_NO_GROUP;
}

/* Records the grants in `entry`. A member needs its `shard`, whose own file has its grants. */
void group_access_entry(struct group_access *access, const char *path, struct cs_entry *entry,
			const struct cs_shard *shard);

#endif
