/*
 * Who reads a dataset, and what they have opened.
 *
 * The counts are a run-time file of each user, outside the stored format. Readers add to it through
 * a shared mapping, a cache line for each processor, so a count costs no system call and is not
 * lost with a process that is killed.
 *
 * Threads: counting and touching may overlap, across processes too.
 */
#ifndef CACHESTORE_HOST_RUNTIME_ACCESS_STATS_H
#define CACHESTORE_HOST_RUNTIME_ACCESS_STATS_H

#include "cachestore/host/read/dataset.h"

#define CS_ACCESS_STATS_STRIPES 64
#define CS_ACCESS_STATS_RECENT 6 /* ids that each stripe remembers */

/* Closed when zeroed. */
struct cs_access_stats {
	struct cs_access_stats_file *file;
};

/* Opens the calling user's counts, and makes them if need be. */
int cs_access_stats_open(struct cs_access_stats *stats, const struct cs_dataset *dataset);
void cs_access_stats_close(struct cs_access_stats *stats);

/* These do nothing unless the counts are open. */
void cs_access_stats_count(struct cs_access_stats *stats, uint64_t id, bool hit);
/* Notes the time. */
void cs_access_stats_touch(struct cs_access_stats *stats);

/* Returns a descriptor. The dataset counts as in use for as long as that is open. */
int cs_access_stats_lock_in_use(const struct cs_dataset *dataset);

/* The file itself, which the tools also read. */

struct cs_access_stats_head {
	uint64_t magic, seed;
	_Atomic uint64_t used_at;
};

struct cs_access_stats_stripe {
	_Alignas(64) _Atomic uint64_t counts[2]; /* misses, and hits */
	_Atomic uint64_t recent[CS_ACCESS_STATS_RECENT];
};

struct cs_access_stats_file {
	struct cs_access_stats_head head;
	struct cs_access_stats_stripe stripes[CS_ACCESS_STATS_STRIPES];
};

/* The path of the calling user's counts in the cache. */
char *cs_access_stats_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);
/* Their path for a user who cannot write to the cache, or NULL if there is none. */
char *cs_access_stats_fallback_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);
/* Checks and maps the counts at `path`, which may be NULL. The caller unmaps them. */
int cs_access_stats_map(struct cs_access_stats_file **out, const char *path, uint64_t seed,
			int prot);
/* The path of the file that each process locks while it uses the dataset. */
char *cs_access_stats_users_path(char path[CS_PATH_MAX], const struct cs_dataset *dataset);

#endif
