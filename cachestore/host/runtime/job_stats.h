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

#define CS_JOB_STATS_MAGIC UINT64_C(0x317063725244524c) /* "LRDRrcp1" */
#define CS_JOB_STATS_STRIPES 63

struct cs_job_stats {
	uint64_t magic;
	struct {
		_Alignas(64) _Atomic uint64_t files[2]; /* misses, and hits */
		_Atomic uint64_t bytes[2];
	} stripes[CS_JOB_STATS_STRIPES]; /* by processor */
};

/* NULL if it cannot be reached. It is never closed. */
struct cs_job_stats *cs_job_stats_open(const char *path);

void cs_job_stats_count(struct cs_job_stats *stats, bool hit, uint64_t bytes);

#endif
