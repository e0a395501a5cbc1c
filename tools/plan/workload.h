/* The jobs that want a share, and their datasets. Amounts are bytes, or bytes a second, and not 0.
 */
#ifndef TOOLS_PLAN_WORKLOAD_H
#define TOOLS_PLAN_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

#define WORKLOAD_JOBS_MAX 10000
#define WORKLOAD_ERROR_MAX 320

struct workload_dataset {
	char *name;
	uint64_t size;
	uint64_t files; /* 0 if that is not known */
};

struct workload_job {
	char *name;
	size_t dataset;
	uint64_t demand;      /* what it consumes when nothing stalls */
	uint64_t sample_size; /* 0 if that is not known */
};

/* Both are in the order of the file, and every dataset has a job. */
struct workload {
	struct workload_dataset *datasets;
	struct workload_job *jobs;
	size_t dataset_count, job_count;
};

/*
 * Reads a table of at least one job, and closes `fd`. On failure, `error` is like "line 3: the size
 * is empty". Release it either way.
 */
int workload_read(struct workload *out, int fd, char error[WORKLOAD_ERROR_MAX]);
void workload_release(struct workload *workload);

#endif
