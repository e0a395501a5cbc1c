/* Changes a dataset's definition, and writes and checks the two files that store it. */
#ifndef CACHESTORE_WRITE_DATASET_FILE_H
#define CACHESTORE_WRITE_DATASET_FILE_H

#include "cachestore/host/read/dataset.h"

/* Gives a key that does not repeat a new value, at the end, or with NULL none. */
int cs_definition_replace(struct cs_definition *definition, const char *key, const char *value);

bool cs_definition_equal(const struct cs_definition *a, const struct cs_definition *b);

/* As cs_dataset_read(), from the second copy that is kept in case the first is damaged. */
int cs_dataset_read_copy(struct cs_dataset *dataset, const struct cs_cache *cache,
			 const char *name);

/* Checks that a file, if there is one, is a dataset's sound header. */
int cs_dataset_check_at(const char *path);

/* Gives a dataset that is to be staged a new identity. Writes nothing. */
int cs_dataset_init(struct cs_dataset *dataset, const struct cs_cache *cache, const char *name);

/* Stores the identity and the definition, atomically. */
int cs_dataset_write(const struct cs_dataset *dataset);

#endif
