/*
 * Reports of damage. A reader never writes to the cache, so it leaves the id of a file that it has
 * found damaged for the next fill. A report is only a hint: the fill checks the file for itself.
 * One that is lost is made again at the next read.
 *
 * Each user has a file of reports for each dataset. It is a run-time file, outside the stored
 * format. A fill sees only its own user's, since nobody else may write to its cache.
 *
 * Threads: calls may overlap, across processes too, and may run in a signal handler.
 */
#ifndef CACHESTORE_HOST_RUNTIME_DAMAGE_H
#define CACHESTORE_HOST_RUNTIME_DAMAGE_H

#include "cachestore/host/read/index.h"

/*
 * Reports that the cached copy of the file `id` is wrong or cannot be read, be the fault in its
 * bytes, slot, pack or table. It never waits for a lock or a sync, and a repeat writes nothing.
 */
void cs_damage_report(const struct cs_dataset *dataset, uint64_t id);

/* Returns the id under which an index is reported. Its top bit is set, as that of no file is. */
static inline uint64_t cs_damage_index_id(const struct cs_index *index)
{
	return index->snapshot_id | UINT64_C(1) << 63;
}

/* The rest describes the file itself, which the tools read. It is an array of buckets. */

#define CS_DAMAGE_BUCKETS 512
#define CS_DAMAGE_BUCKET_IDS 16

struct cs_damage_bucket {
	uint64_t ids[CS_DAMAGE_BUCKET_IDS]; /* 0 where there is none */
};

/* The path of the calling user's reports in the cache. */
char *cs_damage_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);
/* Their path if that user could not write to the cache, or NULL if there is none. */
char *cs_damage_fallback_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);

#endif
