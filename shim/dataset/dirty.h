/*
 * The dirty marks of a dataset in place, which say what the index no longer describes; see
 * cachestore/host/runtime/dirty_set.h. A path that something has been mounted over counts as marked
 * too.
 */
#ifndef SHIM_DATASET_DIRTY_H
#define SHIM_DATASET_DIRTY_H

#include "shim/dataset/dataset.h"

/* Marks something that this process is about to write. */
void dirty_mark(struct dataset *dataset, uint64_t key);
/* Marks a name that someone else has changed at the source. That is nothing to a pinned job. */
void dirty_mark_changed(struct dataset *dataset, uint64_t name_key);
bool dirty_is_marked(const struct dataset *dataset, uint64_t key);
/* A number that changes with each mark, and is 0 while there is none. */
uint64_t dirty_sequence(const struct dataset *dataset);

/* The key that says that an inode lost a name, and so its number may now be another file's. */
static inline uint64_t dirty_unlinked_key(uint64_t ino)
{
	return cs_dirty_set_inode_key(~ino);
}

#endif
