/*
 * Grants: what every user in a group may do with a name. They are R_OK and, for a directory, X_OK.
 *
 * The fill of a shared dataset checks each name at the source, and stores the grants in its record.
 * Nothing here makes a system call.
 */
#ifndef CACHESTORE_HOST_READ_GRANTS_H
#define CACHESTORE_HOST_READ_GRANTS_H

#include <unistd.h>

#include "cachestore/host/read/index.h"

#define CS_GRANTS_ALL (R_OK | X_OK)
#define CS_NO_GROUP ((gid_t)UINT32_MAX)

/* Returns the group that a dataset is shared with, or CS_NO_GROUP. */
gid_t cs_shared_group(const struct cs_definition *definition);

/* Returns what a file's mode and owning group grant to every user in `group`. */
unsigned cs_grants_of_mode(mode_t mode, gid_t owning_group, gid_t group);
/*
 * Returns the grants that a fill recorded for an entry. If there are none, the mode decides for an
 * entry that came from a file system, and any other entry grants everything.
 */
unsigned cs_grants_of(const struct cs_entry *entry, gid_t group);

static inline bool cs_grants_are_recorded(const struct cs_entry *entry)
{
	return entry->flags & CS_ENTRY_HAS_GRANTS;
}

/* Whether a user has only the group's rights, being neither root nor the dataset's owner. */
static inline bool cs_grants_apply_to(const struct cs_index *index, uid_t user)
{
	return user != 0 && user != index->owner;
}

#endif
