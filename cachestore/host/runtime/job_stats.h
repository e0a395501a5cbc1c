/*
 * What one job has opened, in all its processes and datasets. It is a file in the memory of whoever
 * launched the job, so it leaves nothing behind. Counting may overlap, across processes too.
 */
#ifndef CACHESTORE_HOST_RUNTIME_JOB_STATS_H
#define CACHESTORE_HOST_RUNTIME_JOB_STATS_H

#include <stdbool.h>
#include <stdint.h>

/* Hands the receipt's path on to the job. */
#define CS_RECEIPT_VARIABLE "LARDER_RECEIPT"
#define CS_RECEIPT_PATH_MAX sizeof("/proc/2147483647/fd/2147483647")

struct cs_receipt;

/* It lasts as long as this process, and others can open it at `path`. */
int cs_receipt_create(struct cs_receipt **out, char path[CS_RECEIPT_PATH_MAX]);
/* NULL if it cannot be reached. It is never closed. */
struct cs_receipt *cs_receipt_open(const char *path);

void cs_receipt_count(struct cs_receipt *receipt, bool hit, uint64_t bytes);
/* Adds all the counts of another. */
void cs_receipt_add(struct cs_receipt *receipt, const struct cs_receipt *more);

struct cs_opened {
	uint64_t files, bytes;
};

struct cs_opened cs_receipt_read(const struct cs_receipt *receipt, bool hits);

#endif
