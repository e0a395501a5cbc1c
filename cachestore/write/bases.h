/*
 * Bases. When a delta replaces a whole index, the old file stays under another name, for as long as
 * the published index or a retired one needs it; see cachestore/host/read/layer.h.
 *
 * Errors: 0 or a negative errno. Whoever changes anything holds the dataset's write lock.
 */
#ifndef CACHESTORE_WRITE_BASES_H
#define CACHESTORE_WRITE_BASES_H

#include "cachestore/host/read/index.h"

/*
 * Makes sure that the base of the published index has its name as a base, durably. This fails on a
 * file system that lacks hard links.
 */
int cs_bases_add(const struct cs_dataset *dataset, const struct cs_index *published);

/* Returns whether `name`, in a dataset's directory, is a base that is also a retired index. */
bool cs_bases_is_retired_too(const char *dir, const char *name);

/* Removes the bases that no index needs. Call it after removing the retired indexes. */
int cs_bases_sweep(const struct cs_dataset *dataset);

/* Removes every base in the dataset's directory, but the one with that snapshot id. */
int cs_bases_remove_others(const struct cs_dataset *dataset, uint64_t snapshot_id);

#endif
