/*
 * Reads a table of jobs a row at a time, and gives its cells by column.
 *
 * Errors: -ENOMEM, or -EINVAL with the line's number and the reason in the `error` buffer that was
 *         given to job_table_open().
 */
#ifndef TOOLS_PLAN_JOB_TABLE_H
#define TOOLS_PLAN_JOB_TABLE_H

#include "tools/plan/workload.h"

/* A table must have the first three. The columns from JOB_TABLE_SIZE on have amounts in them. */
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

/* Takes over `fd`, and reads as far as the header. Call job_table_close() even if this fails. */
int job_table_open(struct job_table **out, int fd, char error[WORKLOAD_ERROR_MAX]);
/* Accepts NULL. */
void job_table_close(struct job_table *table);

/* Returns 1 with a row, 0 at the end, or -EINVAL. */
int job_table_next(struct job_table *table);
/* Returns a cell's text, which lasts until the next row is read. It is empty for a missing cell. */
const char *job_table_text(const struct job_table *table, enum job_table_column column);
/* Gives a cell's amount in bytes, seconds or the like. That is 0 only if the cell is empty. */
int job_table_amount(struct job_table *table, enum job_table_column column, double *out);
/* Refuses the current row, for the given reason. Returns -EINVAL. */
int job_table_fail(struct job_table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
