/*
 * What one job has opened, in all its processes and datasets. It is a file in the memory of whoever
 * launched the job, so it leaves nothing behind. Counting may overlap, across processes too.
 */
#ifndef CACHESTORE_HOST_RUNTIME_JOB_STATS_H
#define CACHESTORE_HOST_RUNTIME_JOB_STATS_H

#include <stdbool.h>
#include <stdint.h>

/* Hands the receipt's path on to the job. */
#define CS_JOB_STATS_VARIABLE "LARDER_RECEIPT"
#define CS_JOB_STATS_PATH_MAX sizeof("/proc/2147483647/fd/2147483647")

struct cs_job_stats;

/* It lasts as long as this process, and others can open it at `path`. */
int cs_job_stats_create(struct cs_job_stats **out, char path[CS_JOB_STATS_PATH_MAX]);
/* NULL if it cannot be reached. It is never closed. */
struct cs_job_stats *cs_job_stats_open(const char *path);

void cs_job_stats_count(struct cs_job_stats *receipt, bool hit, uint64_t bytes);
/* Adds all the counts of another. */
void cs_job_stats_add(struct cs_job_stats *receipt, const struct cs_job_stats *more);

struct cs_opened {
	uint64_t files, bytes;
};

struct cs_opened cs_job_stats_read(const struct cs_job_stats *receipt, bool hits);

#endif
