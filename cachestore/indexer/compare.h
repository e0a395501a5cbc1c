/*
 * Finds how a listing differs from the previous index. Private to cachestore/.
 *
 * Errors: those of cs_merge().
 */
#ifndef CACHESTORE_INDEXER_COMPARE_H
#define CACHESTORE_INDEXER_COMPARE_H

#include "cachestore/indexer/merge.h"

/* Counts the files that were added, changed and removed. */
int cs_compare_count(const struct cs_merge_input *input, struct cs_changes *out);

/* Passes the path of each of those files to `differences`. */
int cs_compare_report(const struct cs_merge_input *input, struct cs_differences *differences);

#endif
