/*
 * Opens a dataset to a group, for reading.
 *
 * Only the dataset's own directory belongs to the group, and is the gate: what lies within may be
 * read by whoever gets there. A new file takes after its directory.
 */
#ifndef CACHESTORE_SHARE_H
#define CACHESTORE_SHARE_H

#include "cachestore/dataset.h"

/* Shares it as its definition says, or makes it private again. The caller holds its lease. */
int cs_share_apply(const struct cs_dataset *dataset);

#endif
