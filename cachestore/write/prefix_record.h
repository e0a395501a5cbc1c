/*
 * Records facts about an in-place prefix in its dataset's definition, so that a job can check the
 * prefix without a call to the source. ancestors.h and prefix_mounts.h in cachestore/host/read/
 * read them back.
 *
 * Errors: 0, or -E2BIG if the definition is full. Only the definition in memory is changed.
 */
#ifndef CACHESTORE_WRITE_PREFIX_RECORD_H
#define CACHESTORE_WRITE_PREFIX_RECORD_H

#include "cachestore/host/read/dataset.h"

/*
 * Adds the attributes of the directories above the prefix that are on the same file system. It adds
 * none if that is the root file system, where a job can look for itself.
 */
int cs_ancestors_store(struct cs_definition *definition);
/*
 * Replaces the record of the mounts that make up the prefix. If the kernel will not list the
 * mounts, it only removes the old record.
 */
int cs_prefix_mounts_store(struct cs_definition *definition);

#endif
