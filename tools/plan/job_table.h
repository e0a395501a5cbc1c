/* The rows of a table of jobs, by column, wherever its header lies and whatever separates them. */
#ifndef TOOLS_PLAN_JOB_TABLE_H
#define TOOLS_PLAN_JOB_TABLE_H

#include "tools/plan/workload.h"

enum job_table_column {
	JOB_TABLE_JOB,
	JOB_TABLE_DATASET,
	JOB_TABLE_SIZE,
	JOB_TABLE_DEMAND,
	JOB_TABLE_BATCH,
	JOB_TABLE_SAMPLE_SIZE,
	JOB_TABLE_STEP_SECONDS,
	JOB_TABLE_FILES,
	JOB_TABLE_COLUMNS
};

struct job_table;

/*
 * Takes over `fd`, and reads as far as the header. Here and below, a failure puts its line and its
 * cause in `error`. Close it either way.
 */
int job_table_open(struct job_table **out, int fd, char error[WORKLOAD_ERROR_MAX]);
/* Accepts NULL. */
void job_table_close(struct job_table *table);

/* Returns 1 with a row, 0 at the end, or -EINVAL. */
int job_table_next(struct job_table *table);
/* Empty if the row has no such cell. It lasts until the next row is read. */
const char *job_table_text(const struct job_table *table, enum job_table_column column);
/* In bytes, seconds or the like. It is 0 just if the cell is empty. */
int job_table_amount(struct job_table *table, enum job_table_column column, double *out);
/* Finds fault with the row. Returns -EINVAL. */
int job_table_fail(struct job_table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
