/*
 * The attributes of the directories above an in-place prefix, as far up as the source's mount goes.
 * With them, a job on an immutable dataset resolves paths without a call to the source. They are
 * stored in the dataset's definition. Nothing here calls malloc.
 */
#ifndef CACHESTORE_HOST_READ_ANCESTORS_H
#define CACHESTORE_HOST_READ_ANCESTORS_H

#include "cachestore/host/read/dataset.h"
#include "cachestore/host/read/entry.h"

/* Stores those that the definition's prefix has now. The root's own file system needs none. */
int cs_ancestors_store(struct cs_definition *definition);
/* Finds the one whose path is the first `length` bytes of the prefix. */
bool cs_ancestors_find(const struct cs_definition *definition, size_t length, struct cs_entry *out);

#endif
