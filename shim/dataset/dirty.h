/*
 * The dirty marks of a dataset in place. A mark says that the index no longer describes a name or a
 * file, so calls on it must go to the source. cachestore/host/runtime/dirty_set.h defines the keys.
 * A path that something has been mounted over counts as marked too.
 *
 * All calls may overlap, and they take no lock.
 */
#ifndef SHIM_DATASET_DIRTY_H
#define SHIM_DATASET_DIRTY_H

#include "shim/dataset/dataset.h"

/* Marks something that this process is about to write. */
void dirty_mark(struct dataset *dataset, uint64_t key);
/* Marks a name that someone else has changed at the source. A pinned job ignores such a mark. */
void dirty_mark_changed(struct dataset *dataset, uint64_t name_key);
bool dirty_is_marked(const struct dataset *dataset, uint64_t key);
/* Call this when a name counts as marked because the index is damaged there. */
void dirty_note_damaged_index(void);
/* Whether damage may have sent a name to the source, although the index has it. */
bool dirty_may_hide_names(const struct dataset *dataset);
/* Returns a number that changes with each mark, and is 0 while there is none. */
uint64_t dirty_sequence(const struct dataset *dataset);

/* Returns the key which says that an inode has lost a name, so its number may be another file's. */
static inline uint64_t dirty_unlinked_key(uint64_t ino)
{
	return cs_dirty_set_inode_key(~ino);
}

#endif
