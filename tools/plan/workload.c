/* Builds the lists of jobs and datasets from the rows of a table, and checks that they agree. */
#include "tools/plan/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/plan/amount.h"
#include "tools/plan/job_table.h"
#include "tools/util/array.h"

static int read_name(struct job_table *table, enum job_table_column column, const char **out)
{
	const char *what = column == JOB_TABLE_JOB ? "job" : "dataset";

	*out = job_table_text(table, column);
	if (**out == '\0')
		return job_table_fail(table, "the %s is empty", what);
	if (strlen(*out) >= PATH_MAX)
		return job_table_fail(table, "the %s has more than %d bytes", what, PATH_MAX - 1);
	return 0;
}

/* Gives the index of the dataset with that name, which is added if it is new. */
static int find_or_add_dataset(struct workload *workload, const char *name, size_t *out)
{
	struct workload_dataset dataset = { 0 };

	for (size_t i = 0; i < workload->dataset_count; i++) {
		if (strcmp(workload->datasets[i].name, name) == 0) {
			*out = i;
			return 0;
		}
	}
	*out = workload->dataset_count;
	dataset.name = strdup(name);
	if (!dataset.name)
		return -ENOMEM;
	if (!array_append(workload->datasets, workload->dataset_count, dataset)) {
		free(dataset.name);
		return -ENOMEM;
	}
	return 0;
}

/*
 * Reads a dataset's size or its number of files into *known, which is 0 until a row gives it. A
 * later row may leave it out, but may not contradict it.
 */
static int read_property(struct job_table *table, enum job_table_column column, const char *name,
			 uint64_t *known)
{
	const char *unit = column == JOB_TABLE_SIZE ? "bytes" : "files";
	double amount;
	const int rc = job_table_amount(table, column, &amount);
	uint64_t value;

	if (rc < 0)
		return rc;
	if (amount == 0)
		return 0;
	value = (uint64_t)round(amount);
	if (*known != 0 && *known != value)
		return job_table_fail(
			table, "the dataset '%.80s' has %" PRIu64 " %s here, and %" PRIu64 " above",
			name, value, unit, *known);
	*known = value;
	return 0;
}

/* Reads what the row says of its dataset, and gives that dataset's index. */
static int read_dataset(struct job_table *table, struct workload *workload, size_t *out)
{
	struct workload_dataset *dataset;
	const char *name;
	int rc = read_name(table, JOB_TABLE_DATASET, &name);

	if (rc < 0)
		return rc;
	rc = find_or_add_dataset(workload, name, out);
	if (rc < 0)
		return rc;
	dataset = &workload->datasets[*out];
	rc = read_property(table, JOB_TABLE_SIZE, name, &dataset->size);
	if (rc < 0)
		return rc;
	if (dataset->size == 0)
		return job_table_fail(table, "the size is empty");
	return read_property(table, JOB_TABLE_FILES, name, &dataset->files);
}

/* Works out the demand of a row that does not give one, from the bytes and the time of a step. */
static int derive_demand(struct job_table *table, double sample_size, double *out)
{
	double batch, seconds;
	int rc = job_table_amount(table, JOB_TABLE_BATCH, &batch);

	if (rc < 0)
		return rc;
	rc = job_table_amount(table, JOB_TABLE_STEP_SECONDS, &seconds);
	if (rc < 0)
		return rc;
	if (batch == 0 || sample_size == 0 || seconds == 0)
		return job_table_fail(table, "it has no demand, nor all of batch, sample_size and "
					     "step_seconds");
	*out = batch * sample_size / seconds;
	if (*out < 1 || *out >= AMOUNT_LIMIT)
		return job_table_fail(table, "its demand of %g bytes a second is out of range",
				      *out);
	return 0;
}

static int read_demand(struct job_table *table, struct workload_job *job)
{
	double demand, sample_size;
	int rc = job_table_amount(table, JOB_TABLE_DEMAND, &demand);

	if (rc < 0)
		return rc;
	rc = job_table_amount(table, JOB_TABLE_SAMPLE_SIZE, &sample_size);
	if (rc < 0)
		return rc;
	if (demand == 0) {
		rc = derive_demand(table, sample_size, &demand);
		if (rc < 0)
			return rc;
	}
	job->demand = (uint64_t)round(demand);
	job->sample_size = (uint64_t)round(sample_size);
	return 0;
}

static int check_new_job(struct job_table *table, const struct workload *workload, const char *name)
{
	if (workload->job_count == WORKLOAD_JOBS_MAX)
		return job_table_fail(table, "a plan is for at most %d jobs", WORKLOAD_JOBS_MAX);
	for (size_t i = 0; i < workload->job_count; i++)
		if (strcmp(workload->jobs[i].name, name) == 0)
			return job_table_fail(
				table,
				"the job '%.80s' appears twice (a job can have only one dataset)",
				name);
	return 0;
}

static int add_job(struct workload *workload, struct workload_job job, const char *name)
{
	job.name = strdup(name);
	if (!job.name)
		return -ENOMEM;
	if (!array_append(workload->jobs, workload->job_count, job)) {
		free(job.name);
		return -ENOMEM;
	}
	return 0;
}

static int read_job(struct job_table *table, struct workload *workload)
{
	struct workload_job job = { 0 };
	const char *name;
	int rc = read_name(table, JOB_TABLE_JOB, &name);

	if (rc < 0)
		return rc;
	rc = check_new_job(table, workload, name);
	if (rc < 0)
		return rc;
	rc = read_dataset(table, workload, &job.dataset);
	if (rc < 0)
		return rc;
	rc = read_demand(table, &job);
	if (rc < 0)
		return rc;
	return add_job(workload, job, name);
}

static int read_jobs(struct job_table *table, struct workload *workload)
{
	for (;;) {
		int rc = job_table_next(table);

		if (rc < 0)
			return rc;
		if (rc == 0)
			break;
		rc = read_job(table, workload);
		if (rc < 0)
			return rc;
	}
	if (workload->job_count == 0)
		return job_table_fail(table, "no job follows the header");
	return 0;
}

int workload_read(struct workload *out, int fd, char error[WORKLOAD_ERROR_MAX])
{
	struct job_table *table;
	int rc = job_table_open(&table, fd, error);

	*out = (struct workload){ 0 };
	if (rc == 0)
		rc = read_jobs(table, out);
	if (rc == -ENOMEM)
		snprintf(error, WORKLOAD_ERROR_MAX, "out of memory");
	job_table_close(table);
	return rc;
}

void workload_release(struct workload *workload)
{
	for (size_t i = 0; i < workload->dataset_count; i++)
		free(workload->datasets[i].name);
	for (size_t i = 0; i < workload->job_count; i++)
		free(workload->jobs[i].name);
	free(workload->datasets);
	free(workload->jobs);
}
