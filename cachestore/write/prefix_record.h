/*
 * Stores facts about an in-place prefix in its dataset's definition, so that a job can check the
 * prefix without a call to the source. ancestors.h and prefix_mounts.h in cachestore/host/read/
 * read them back.
 */
#ifndef CACHESTORE_WRITE_PREFIX_RECORD_H
#define CACHESTORE_WRITE_PREFIX_RECORD_H

#include "cachestore/host/read/dataset.h"

/* Stores the attributes of the directories above the prefix. The root's file system needs none. */
int cs_ancestors_store(struct cs_definition *definition);
/* Stores the mounts that make up the prefix, or none if the kernel will not list them. */
int cs_prefix_mounts_store(struct cs_definition *definition);

#endif
