/*
 * Opens a dataset to a group, for reading.
 *
 * Only the dataset's own directory belongs to the group, and is the gate. Whoever gets past it may
 * read the index and the slots, and those packs and large files that hold only shared files. A pack
 * or large file starts out private, and its mode is the only record that it has been opened.
 */
#ifndef CACHESTORE_WRITE_PERMISSIONS_H
#define CACHESTORE_WRITE_PERMISSIONS_H

#include "cachestore/host/read/grants.h"
#include "cachestore/util/id_set.h"

/*
 * Opens or shuts the gate, as the definition says. A gate that was shut opens with every pack and
 * large file private; cs_reclaim() opens those. The caller holds the dataset's lease.
 */
int cs_permissions_apply(const struct cs_dataset *dataset);

/*
 * Adds the shared files to `ids`: those that the group may read, by a path that it may search. With
 * a `newer` index, a path must also be allowed as far as that one still has it.
 */
int cs_permissions_collect(struct cs_id_set *ids, const struct cs_index *index,
			   const struct cs_index *newer, gid_t group);
/* Makes the set of shared files, which is empty for a private dataset. Release it either way. */
int cs_permissions_find(struct cs_id_set *out, const struct cs_dataset *dataset,
			const struct cs_index *index);

/* Stores in an entry what the source lets the group do with it, for cs_grants_of() to read. */
void cs_grants_record(struct cs_entry *entry, unsigned grants);

#endif
