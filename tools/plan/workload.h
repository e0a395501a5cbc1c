/*
 * The jobs that a plan is made for, and their datasets. Amounts are in bytes, or bytes a second,
 * and are more than 0 unless a comment says otherwise.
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
	size_t dataset;	      /* an index into `datasets` */
	uint64_t demand;      /* how fast it reads when it never has to wait */
	uint64_t sample_size; /* 0 if that is not known */
};

/* Both arrays follow the rows of the table, and every dataset has a job. */
struct workload {
	struct workload_dataset *datasets;
	struct workload_job *jobs;
	size_t dataset_count, job_count;
};

/*
 * Reads a table of at least one job, and closes `fd`. Returns 0, or a negative errno with an
 * `error` such as "line 3: the size is empty". Call workload_release() even if it fails.
 */
int workload_read(struct workload *out, int fd, char error[WORKLOAD_ERROR_MAX]);
void workload_release(struct workload *workload);

#endif
