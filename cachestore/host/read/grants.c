#include "cachestore/host/read/grants.h"

#include <stdlib.h>

gid_t cs_shared_group(const struct cs_definition *definition)
{
	const char *number = cs_definition_get(definition, CS_KEY_SHARE, NULL);

	return number ? strtoul(number, NULL, 10) : CS_NO_GROUP;
}

unsigned cs_grants_of_mode(mode_t mode, gid_t owning_group, gid_t group)
{
	const unsigned of_group = mode >> 3 & CS_GRANTS_ALL;

	/* A member may be in the owning group too, and then gets only that group's bits. */
	return owning_group == group ? of_group : of_group & mode;
}

unsigned cs_grants_of(const struct cs_entry *entry, gid_t group)
{
	if (cs_grants_are_recorded(entry))
		return (entry->flags & CS_ENTRY_GROUP_READS ? R_OK : 0) |
		       (entry->flags & CS_ENTRY_GROUP_SEARCHES ? X_OK : 0);
	return entry->nlink > 0 ? cs_grants_of_mode(entry->mode, entry->gid, group) : CS_GRANTS_ALL;
}
