/*
 * Reads the table of jobs as a spreadsheet may have saved it. The header is searched for in the
 * first few lines, with each possible separator, and its titles may give the columns' units.
 */
#include "tools/plan/job_table.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/manifest/record.h"
#include "tools/plan/amount.h"
#include "tools/util/text.h"

#define SEPARATORS ",;\t|"   /* in the order in which they are tried */
#define TITLE_LINES_MAX 20   /* the header must come within this many lines */
#define HEADER_COLUMNS_MIN 2 /* a line that names this many columns is a header */
#define UNIT_MAX 16

static const struct {
	const char *name;
	enum amount_kind kind; /* unused where the column has names in it */
} columns[JOB_TABLE_COLUMNS] = {
	[JOB_TABLE_JOB] = { .name = "job" },
	[JOB_TABLE_DATASET] = { .name = "dataset" },
	[JOB_TABLE_SIZE] = { .name = "size", .kind = AMOUNT_BYTES },
	[JOB_TABLE_DEMAND] = { .name = "demand", .kind = AMOUNT_RATE },
	[JOB_TABLE_BATCH] = { .name = "batch", .kind = AMOUNT_COUNT },
	[JOB_TABLE_SAMPLE_SIZE] = { .name = "sample_size", .kind = AMOUNT_BYTES },
	[JOB_TABLE_STEP_SECONDS] = { .name = "step_seconds", .kind = AMOUNT_SECONDS },
	[JOB_TABLE_FILES] = { .name = "files", .kind = AMOUNT_COUNT },
};

struct header {
	char separator;
	unsigned width; /* how many fields it has */
	bool has[JOB_TABLE_COLUMNS];
	unsigned positions[JOB_TABLE_COLUMNS]; /* the index of each column's field */
	char units[JOB_TABLE_COLUMNS][UNIT_MAX];
	const char *repeated; /* the name of a column that it has more than once, or NULL */
};

struct job_table {
	struct text_file file;
	struct header header;
	struct record record; /* the current row */
	struct record scratch;
	unsigned commas; /* for struct amount_style */
	char *error;	 /* the caller's buffer */
};

int job_table_fail(struct job_table *table, const char *format, ...)
{
	const int start = sprintf(table->error, "line %" PRIu64 ": ", table->record.line);
	va_list args;

	va_start(args, format);
	vsnprintf(table->error + start, WORKLOAD_ERROR_MAX - start, format, args);
	va_end(args);
	return -EINVAL;
}

/* Turns a title such as "Sample size (kB)" into "sample_size", in place, and returns "kB". */
static const char *split_title(char *title)
{
	char *unit = title + strcspn(title, "([");

	if (*unit) {
		*unit++ = '\0';
		unit[strcspn(unit, ")]")] = '\0';
	}
	for (char *letter = text_trim(title); *letter; letter++) {
		if (strchr(" -\n", *letter))
			*letter = '_';
		else
			*letter = (char)tolower((unsigned char)*letter);
	}
	return text_trim(unit);
}

/* If the title names a column, adds that to the header. Returns whether the column is a new one. */
static bool add_column(struct header *header, char *title, unsigned position)
{
	const char *unit = split_title(title);

	for (int column = 0; column < JOB_TABLE_COLUMNS; column++) {
		if (strcmp(title, columns[column].name) != 0)
			continue;
		if (header->has[column]) {
			header->repeated = columns[column].name;
			return false;
		}
		header->has[column] = true;
		header->positions[column] = position;
		snprintf(header->units[column], UNIT_MAX, "%s", unit);
		return true;
	}
	return false;
}

/* Returns whether the current record is a header with that separator, and if so sets *out. */
static bool parse_header(struct job_table *table, char separator, struct header *out)
{
	struct record *scratch = &table->scratch;
	unsigned named = 0;

	stpcpy(scratch->text, table->record.text);
	if (record_split(scratch, separator) != NULL)
		return false;
	*out = (struct header){ .separator = separator, .width = scratch->count };
	for (unsigned i = 0; i < scratch->count; i++)
		if (add_column(out, scratch->fields[i], i))
			named++;
	return named >= HEADER_COLUMNS_MIN;
}

static int check_header(struct job_table *table)
{
	const struct header *header = &table->header;
	const bool can_derive_demand = header->has[JOB_TABLE_BATCH] &&
				       header->has[JOB_TABLE_SAMPLE_SIZE] &&
				       header->has[JOB_TABLE_STEP_SECONDS];

	if (header->repeated)
		return job_table_fail(table, "the header has two columns called '%s'",
				      header->repeated);
	for (int column = JOB_TABLE_JOB; column <= JOB_TABLE_SIZE; column++)
		if (!header->has[column])
			return job_table_fail(table, "the header has no column called '%s'",
					      columns[column].name);
	if (!header->has[JOB_TABLE_DEMAND] && !can_derive_demand)
		return job_table_fail(table, "the header has no column called 'demand', nor all of "
					     "'batch', 'sample_size' and 'step_seconds'");
	for (int column = JOB_TABLE_SIZE; column < JOB_TABLE_COLUMNS; column++)
		if (amount_unit(header->units[column], columns[column].kind) == 0)
			return job_table_fail(table, "the column '%s' has the unknown unit '%s'",
					      columns[column].name, header->units[column]);
	return 0;
}

/* Returns 1 with a record, 0 at the end, or -EINVAL. */
static int read_record(struct job_table *table, char separator)
{
	const char *problem;
	const int rc = record_read(&table->record, &table->file, separator, &problem);

	if (rc < 0)
		return job_table_fail(table, "%s", problem);
	return rc;
}

/* Passes over any title, and reads the header. */
static int find_header(struct job_table *table)
{
	while (table->file.line <= TITLE_LINES_MAX) {
		/* The separator is not known yet, and matters here only for following quotes. */
		const int rc = read_record(table, ',');

		if (rc < 0)
			return rc;
		if (rc == 0)
			break;
		for (const char *separator = SEPARATORS; *separator; separator++)
			if (parse_header(table, *separator, &table->header))
				return check_header(table);
	}
	/* The message is about the start of the file, and not the last line that was tried. */
	table->record.line = 1;
	return job_table_fail(table, "expected a header such as job,dataset,size,demand");
}

int job_table_open(struct job_table **out, int fd, char error[WORKLOAD_ERROR_MAX])
{
	struct job_table *table = calloc(1, sizeof(*table));
	int rc;

	*out = table;
	if (!table) {
		close(fd);
		return -ENOMEM;
	}
	table->error = error;
	rc = text_file_open(&table->file, fd);
	if (rc < 0)
		return rc;
	return find_header(table);
}

void job_table_close(struct job_table *table)
{
	if (table)
		text_file_close(&table->file);
	free(table);
}

static bool is_comment(const struct record *record)
{
	return record->count == 1 && *record->fields[0] == '#';
}

/* Splits the current record. Returns 1 if it is a row, 0 if it is not, or -EINVAL. */
static int parse_record(struct job_table *table)
{
	struct record *record = &table->record;
	struct header header;
	const char *problem;

	/*
	 * Tables that were joined each bring their own header. It must have a size, since a row may
	 * have a job called "job" and a dataset called "dataset".
	 */
	if (parse_header(table, table->header.separator, &header) && header.has[JOB_TABLE_SIZE]) {
		table->header = header;
		return check_header(table);
	}
	problem = record_split(record, table->header.separator);
	if (problem)
		return job_table_fail(table, "%s", problem);
	while (record->count > 0 && *record->fields[record->count - 1] == '\0')
		record->count--;
	if (record->count > table->header.width)
		return job_table_fail(
			table,
			"it has %u fields, but the header has %u (put quotes around a value that has the separator in it)",
			record->count, table->header.width);
	if (record->count == 0 || is_comment(record))
		return 0;
	return 1;
}

int job_table_next(struct job_table *table)
{
	for (;;) {
		int rc = read_record(table, table->header.separator);

		if (rc <= 0)
			return rc;
		rc = parse_record(table);
		if (rc != 0)
			return rc;
	}
}

const char *job_table_text(const struct job_table *table, enum job_table_column column)
{
	const unsigned position = table->header.positions[column];

	if (!table->header.has[column] || position >= table->record.count)
		return "";
	return table->record.fields[position];
}

/* Returns NULL, or what is wrong. */
static const char *check_amount(enum amount_kind kind, double amount)
{
	if (amount == 0)
		return "must be more than 0";
	if (kind == AMOUNT_COUNT && amount != floor(amount))
		return "is not a whole number";
	if (kind != AMOUNT_SECONDS && amount < 1)
		return "is less than a byte";
	return NULL;
}

int job_table_amount(struct job_table *table, enum job_table_column column, double *out)
{
	const struct amount_style style = {
		.kind = columns[column].kind,
		.unit = table->header.units[column],
		.separator = table->header.separator,
		.commas = &table->commas,
	};
	const char *text = job_table_text(table, column), *problem;

	*out = 0;
	if (*text == '\0')
		return 0;
	problem = amount_parse(text, &style, out);
	if (!problem)
		problem = check_amount(style.kind, *out);
	if (problem)
		return job_table_fail(table, "the %s '%.40s' %s", columns[column].name, text,
				      problem);
	return 0;
}
