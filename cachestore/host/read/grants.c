/* Works out what a group may do with a name, from its recorded flags or from its mode. */
#include "cachestore/host/read/grants.h"

#include <stdlib.h>

gid_t cs_shared_group(const struct cs_definition *definition)
{
	const char *number = cs_definition_get(definition, CS_KEY_SHARE, NULL);

	return number ? strtoul(number, NULL, 10) : CS_NO_GROUP;
}

unsigned cs_grants_of_mode(mode_t mode, gid_t owning_group, gid_t group)
{
	/* R_OK and X_OK have the values of the bits for others in a mode. */
	const unsigned of_group = (mode >> 3) & CS_GRANTS_ALL;
	const unsigned of_others = mode & CS_GRANTS_ALL;

	if (owning_group == group)
		return of_group;
	/*
	 * A user in `group` may be in the owning group too, and then gets only that group's bits.
	 */
	return of_group & of_others;
}

static unsigned recorded_grants(const struct cs_entry *entry)
{
	unsigned grants = 0;

	if (entry->flags & CS_ENTRY_GROUP_READS)
		grants |= R_OK;
	if (entry->flags & CS_ENTRY_GROUP_SEARCHES)
		grants |= X_OK;
	return grants;
}

unsigned cs_grants_of(const struct cs_entry *entry, gid_t group)
{
	if (cs_grants_are_recorded(entry))
		return recorded_grants(entry);
	if (entry->nlink > 0)
		return cs_grants_of_mode(entry->mode, entry->gid, group);
	return CS_GRANTS_ALL;
}
