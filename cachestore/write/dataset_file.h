/*
 * Edits a dataset's definition in memory, and writes and checks the two files that store it:
 * `dataset`, and the identical `dataset-copy`.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef CACHESTORE_WRITE_DATASET_FILE_H
#define CACHESTORE_WRITE_DATASET_FILE_H

#include "cachestore/host/read/dataset.h"

/*
 * Removes the key's first value, if it has one. Unless `value` is NULL, it then adds that value at
 * the end of the definition. -E2BIG: the new value does not fit, and the old one is gone.
 */
int cs_definition_replace(struct cs_definition *definition, const char *key, const char *value);

/* Returns whether two definitions have the same keys and values, in the same order. */
bool cs_definition_equal(const struct cs_definition *a, const struct cs_definition *b);

/* Works like cs_dataset_read(), but reads `dataset-copy`. */
int cs_dataset_read_copy(struct cs_dataset *dataset, const struct cs_cache *cache,
			 const char *name);

/* Checks that the file at `path` is a valid `dataset` file. A missing file is not an error. */
int cs_dataset_check_at(const char *path);

/*
 * Sets up a new dataset in memory, with a random UUID and an empty definition. Its directory is in
 * the cache's `staging` directory. Nothing is written yet.
 */
int cs_dataset_init(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name);

/* Writes the UUID and the definition to both files. Each is replaced atomically and durably. */
int cs_dataset_write(const struct cs_dataset *dataset);
/*
 * Rewrites both files if they have an earlier version. A writer does this before it adds any other
 * file. An older Larder then refuses the dataset, and does not take those files for damage.
 */
int cs_dataset_upgrade(struct cs_dataset *dataset);

#endif
