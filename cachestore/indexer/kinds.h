/*
 * Sorts the names of a listing into two kinds. Private to cachestore/.
 *
 * Bulk names are the samples, which a job is served as of the last fill. Live names are the rest,
 * which it checks at the source. So a name that is wrongly live costs time, and one that is wrongly
 * bulk can be stale: whatever there is no memory to count is live.
 *
 * - A directory is wide if it has CS_BULK_MIN subdirectories or more.
 * - A file's scope is the nearest wide directory above it, or else its own directory.
 * - A file is bulk if its scope has CS_BULK_MIN files with its suffix at its depth.
 * - If that leaves over CS_LIVE_MAX small files live, all those from some depth on are bulk too.
 * - A directory is bulk if it is wide or has a bulk file. So is one that has only directories, if
 *   its scope has CS_BULK_MIN such at its depth.
 */
#ifndef CACHESTORE_INDEXER_KINDS_H
#define CACHESTORE_INDEXER_KINDS_H

#include "cachestore/indexer/listing.h"
#include "cachestore/util/sorter.h"

#define CS_BULK_MIN 100
#define CS_LIVE_MAX 10000

struct cs_kinds;

/* Reads the listing three times. `patterns` may be NULL, and must outlive the result. */
int cs_kinds_open(struct cs_kinds **out, struct cs_sorter *listing,
		  struct cs_live_patterns *patterns);
/* Accepts NULL. */
void cs_kinds_close(struct cs_kinds *kinds);

/* Names the directory that the next questions are about, by its path from the root. */
void cs_kinds_enter(struct cs_kinds *kinds, struct cs_bytes path);
bool cs_kinds_is_bulk(struct cs_kinds *kinds, struct cs_bytes name, const struct cs_entry *entry);
bool cs_kinds_root_is_bulk(const struct cs_kinds *kinds);

#endif
