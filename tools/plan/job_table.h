/* The rows of a table of jobs, by column, wherever its header lies and whatever separates them. */
#ifndef TOOLS_PLAN_JOB_TABLE_H
#define TOOLS_PLAN_JOB_TABLE_H

#include "tools/plan/workload.h"

enum sheet_column {
	SHEET_JOB,
	SHEET_DATASET,
	SHEET_SIZE,
	SHEET_DEMAND,
	SHEET_BATCH,
	SHEET_SAMPLE_SIZE,
	SHEET_STEP_SECONDS,
	SHEET_FILES,
	SHEET_COLUMNS
};

struct sheet;

/*
 * Takes over `fd`, and reads as far as the header. Here and below, a failure puts its line and its
 * cause in `error`. Close it either way.
 */
int sheet_open(struct sheet **out, int fd, char error[WORKLOAD_ERROR_MAX]);
/* Accepts NULL. */
void sheet_close(struct sheet *sheet);

/* Returns 1 with a row, 0 at the end, or -EINVAL. */
int sheet_next(struct sheet *sheet);
/* Empty if the row has no such cell. It lasts until the next row is read. */
const char *sheet_text(const struct sheet *sheet, enum sheet_column column);
/* In bytes, seconds or the like. It is 0 just if the cell is empty. */
int sheet_amount(struct sheet *sheet, enum sheet_column column, double *out);
/* Finds fault with the row. Returns -EINVAL. */
int sheet_fail(struct sheet *sheet, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
