/*
 * What a process may read in a dataset.
 *
 * The index has each name's mode bits, but not its ACL. So where the bits refuse, the fill is the
 * witness: the user who ran it may read what it could read. The members of a group that it is
 * shared with have that group's grants. `wanted` has R_OK and X_OK, and `effective` chooses between
 * the effective and the real ids.
 */
#ifndef SHIM_DATASET_RIGHTS_H
#define SHIM_DATASET_RIGHTS_H

#include <unistd.h>

#include "shim/dataset/dataset.h"

/* Whether the mode bits alone grant all that is wanted. */
bool rights_by_mode(const struct cs_entry *entry, int wanted, bool effective);

/*
 * Whether the cache may answer. A file that is not cached is still the source's to refuse. After a
 * refusal in place, the source has the last word.
 */
bool rights_permit(const struct dataset *dataset, const struct cs_entry *entry, int wanted,
		   bool effective);

#endif
