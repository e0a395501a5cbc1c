/*
 * Decides whether each name of an in-place dataset is bulk or live. Private to cachestore/.
 *
 * Bulk names are the samples, and a job sees them as they were at the last fill. Live names are all
 * the others, and a job checks them at the source. A name that is wrongly live only costs time, but
 * one that is wrongly bulk can be stale. So a file that there is no memory to count is taken to be
 * too rare for a sample. But a directory that there is no memory to record is taken to be typical,
 * which in a wide scope means bulk; see is_typical().
 *
 * The rules are these:
 *
 * - A directory is wide if it has at least CS_BULK_MIN subdirectories.
 * - A file's scope is the nearest wide directory above it, or else its own directory.
 * - A file is bulk if its scope has at least CS_BULK_MIN files with its suffix at its depth.
 * - If that would leave more than CS_LIVE_MAX small files live, then all the small files from some
 *   depth down are bulk too. A small file is one under CS_LARGE_MIN bytes.
 * - A directory is bulk if it is wide, or has a bulk file. A directory that has only subdirectories
 *   is also bulk, if its scope has at least CS_BULK_MIN such directories at its depth.
 * - A name that matches one of the user's live patterns is live, and so is everything below it.
 */
#ifndef CACHESTORE_INDEXER_KINDS_H
#define CACHESTORE_INDEXER_KINDS_H

#include "cachestore/indexer/merge.h"

#define CS_BULK_MIN 100
#define CS_LIVE_MAX 10000

struct cs_kinds;

/*
 * Reads the listing three times, to collect the counts that the rules need. `listing` has no `old`
 * and no annotator. `patterns` may be NULL, and must outlive the result. Returns 0 or a negative
 * errno.
 */
int cs_kinds_open(struct cs_kinds **out, const struct cs_merge_input *listing,
		  struct cs_live_patterns *patterns);
/* Accepts NULL. */
void cs_kinds_close(struct cs_kinds *kinds);

/* Sets the current directory, by its path from the root. */
void cs_kinds_enter(struct cs_kinds *kinds, struct cs_bytes path);
/* Returns whether a name in the current directory is bulk. */
bool cs_kinds_is_bulk(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry);
bool cs_kinds_root_is_bulk(const struct cs_kinds *kinds);

#endif
