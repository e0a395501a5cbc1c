/*
 * The launcher's side of cachestore/host/runtime/job_stats.h: it makes a job's counts, and sums
 * them.
 */
#ifndef CACHESTORE_RUNTIME_JOB_TOTALS_H
#define CACHESTORE_RUNTIME_JOB_TOTALS_H

#include "cachestore/host/runtime/job_stats.h"

#define CS_JOB_STATS_PATH_MAX sizeof("/proc/2147483647/fd/2147483647")

/* It lasts as long as this process, and others can open it at `path`. */
int cs_job_stats_create(struct cs_job_stats **out, char path[CS_JOB_STATS_PATH_MAX]);

/* Adds all the counts of another. */
void cs_job_stats_add(struct cs_job_stats *stats, const struct cs_job_stats *more);

struct cs_opened {
	uint64_t files, bytes;
};

struct cs_opened cs_job_stats_read(const struct cs_job_stats *stats, bool hits);

#endif
