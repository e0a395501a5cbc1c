#include "tools/plan/job_table.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/manifest/record.h"
#include "tools/plan/amount.h"
#include "tools/util/text.h"

#define SEPARATORS ",;\t|"
#define TITLE_LINES_MAX 20
#define UNIT_MAX 16

static const struct {
	const char *name;
	enum amount_kind kind;
} columns[JOB_TABLE_COLUMNS] = {
	[JOB_TABLE_JOB] = { "job" },
	[JOB_TABLE_DATASET] = { "dataset" },
	[JOB_TABLE_SIZE] = { "size", AMOUNT_BYTES },
	[JOB_TABLE_DEMAND] = { "demand", AMOUNT_RATE },
	[JOB_TABLE_BATCH] = { "batch", AMOUNT_COUNT },
	[JOB_TABLE_SAMPLE_SIZE] = { "sample_size", AMOUNT_BYTES },
	[JOB_TABLE_STEP_SECONDS] = { "step_seconds", AMOUNT_SECONDS },
	[JOB_TABLE_FILES] = { "files", AMOUNT_COUNT },
};

struct header {
	char separator;
	unsigned width;
	unsigned positions[JOB_TABLE_COLUMNS]; /* from 1, and 0 if there is no such column */
	char units[JOB_TABLE_COLUMNS][UNIT_MAX];
	const char *twice; /* a column that it has more than once */
};

struct job_table {
	struct text_file file;
	struct header header;
	struct record record, trial;
	unsigned commas;
	char *error;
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

/* Makes "Sample size (kB)" into "sample_size", and returns "kB". */
static const char *split_title(char *title)
{
	char *unit = title + strcspn(title, "([");

	if (*unit) {
		*unit++ = '\0';
		unit[strcspn(unit, ")]")] = '\0';
	}
	for (char *letter = text_trim(title); *letter; letter++)
		*letter = (char)(strchr(" -\n", *letter) ? '_' : tolower(*letter));
	return text_trim(unit);
}

/* Whether the record is a header, which it is if it names two columns. */
static bool try_header(struct job_table *table, char separator, struct header *out)
{
	struct record *trial = &table->trial;
	unsigned known = 0;

	stpcpy(trial->text, table->record.text);
	if (record_split(trial, separator))
		return false;
	*out = (struct header){ separator, trial->count };
	for (unsigned i = 0; i < trial->count; i++) {
		const char *unit = split_title(trial->fields[i]);

		for (int column = 0; column < JOB_TABLE_COLUMNS; column++) {
			if (strcmp(trial->fields[i], columns[column].name) != 0)
				continue;
			if (out->positions[column])
				out->twice = columns[column].name;
			else
				known++;
			out->positions[column] = i + 1;
			snprintf(out->units[column], UNIT_MAX, "%s", unit);
		}
	}
	return known >= 2;
}

static int check_header(struct job_table *table)
{
	const struct header *header = &table->header;
	const unsigned *positions = header->positions;

	if (header->twice)
		return job_table_fail(table, "the header has two columns called '%s'",
				      header->twice);
	for (int column = JOB_TABLE_JOB; column <= JOB_TABLE_SIZE; column++)
		if (!positions[column])
			return job_table_fail(table, "the header has no column called '%s'",
					      columns[column].name);
	if (!positions[JOB_TABLE_DEMAND] &&
	    !(positions[JOB_TABLE_BATCH] && positions[JOB_TABLE_SAMPLE_SIZE] &&
	      positions[JOB_TABLE_STEP_SECONDS]))
		return job_table_fail(table, "the header has no column called 'demand', nor all of "
					     "'batch', 'sample_size' and 'step_seconds'");
	for (int column = JOB_TABLE_SIZE; column < JOB_TABLE_COLUMNS; column++)
		if (amount_unit(header->units[column], columns[column].kind) == 0)
			return job_table_fail(table, "the column '%s' has the unknown unit '%s'",
					      columns[column].name, header->units[column]);
	return 0;
}

static int read_record(struct job_table *table, char separator)
{
	const char *problem;
	const int rc = record_read(&table->record, &table->file, separator, &problem);

	return rc < 0 ? job_table_fail(table, "%s", problem) : rc;
}

static int find_header(struct job_table *table)
{
	int rc = 0;

	while (table->file.line <= TITLE_LINES_MAX && (rc = read_record(table, ',')) > 0)
		for (const char *separator = SEPARATORS; *separator; separator++)
			if (try_header(table, *separator, &table->header))
				return check_header(table);
	table->record.line = 1;
	return rc < 0 ? rc
		      : job_table_fail(table, "expected a header such as job,dataset,size,demand");
}

int job_table_open(struct job_table **out, int fd, char error[WORKLOAD_ERROR_MAX])
{
	struct job_table *table = *out = calloc(1, sizeof(*table));

	if (!table) {
		close(fd);
		return -ENOMEM;
	}
	table->error = error;
	return text_file_open(&table->file, fd) ?: find_header(table);
}

void job_table_close(struct job_table *table)
{
	if (table)
		text_file_close(&table->file);
	free(table);
}

/* Returns 1 if the record is a row. Files that were joined each bring a header. */
static int take_record(struct job_table *table)
{
	struct record *record = &table->record;
	struct header header;
	const char *problem;

	if (try_header(table, table->header.separator, &header) &&
	    header.positions[JOB_TABLE_SIZE]) {
		table->header = header;
		return check_header(table);
	}
	if ((problem = record_split(record, table->header.separator)))
		return job_table_fail(table, "%s", problem);
	while (record->count > 0 && *record->fields[record->count - 1] == '\0')
		record->count--;
	if (record->count > table->header.width)
		return job_table_fail(
			table,
			"it has %u fields, and the header %u (put quotes around a value "
			"that has the separator in it)",
			record->count, table->header.width);
	return record->count > 1 || (record->count == 1 && *record->fields[0] != '#');
}

int job_table_next(struct job_table *table)
{
	int rc;

	while ((rc = read_record(table, table->header.separator)) > 0)
		if ((rc = take_record(table)) != 0)
			break;
	return rc;
}

const char *job_table_text(const struct job_table *table, enum job_table_column column)
{
	const unsigned position = table->header.positions[column];

	return position && position <= table->record.count ? table->record.fields[position - 1]
							   : "";
}

static const char *check_amount(enum job_table_column column, double amount)
{
	const enum amount_kind kind = columns[column].kind;

	if (amount == 0)
		return "must be more than 0";
	if (kind == AMOUNT_COUNT && amount != floor(amount))
		return "is not a whole number";
	return kind != AMOUNT_SECONDS && amount < 1 ? "is less than a byte" : NULL;
}

int job_table_amount(struct job_table *table, enum job_table_column column, double *out)
{
	const struct amount_style style = { columns[column].kind, table->header.units[column],
					    table->header.separator, &table->commas };
	const char *text = job_table_text(table, column), *problem;

	*out = 0;
	if (!*text)
		return 0;
	problem = amount_parse(text, &style, out) ?: check_amount(column, *out);
	return problem ? job_table_fail(table, "the %s '%.40s' %s", columns[column].name, text,
					problem)
		       : 0;
}
