#include "tools/manifest/rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Prose has neither in it, so writers of such tables often do without quoting. */
static bool may_be_unquoted(const struct layout *layout)
{
	return layout->separator == '\t' || layout->separator == '|';
}

static void set_quoting(enum record_quoting *quoting, const struct layout *layout,
			enum record_quoting ignored)
{
	for (unsigned position = 0; position < layout->width; position++)
		quoting[position] = ignored;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (layout->positions[column] >= 0)
			quoting[layout->positions[column]] = RECORD_QUOTES_ENCLOSE;
}

/* A path like "cat/1" or "1.jpg" is unlike the start of a line of prose. */
static bool is_bare(const char *path)
{
	const char *dot = strrchr(path, '.');

	return !strchr(path, '/') && !(dot && isalnum((unsigned char)dot[1]));
}

/* The path that a line would give if it were a row with no quoting, or NULL if it cannot be one. */
static const char *path_in_line(struct rows *rows, const char *line)
{
	const struct layout *layout = &rows->layout;
	enum record_quoting quoting[RECORD_FIELDS_MAX];
	struct record *trial = &rows->trial;
	const char *size = "";

	for (unsigned position = 0; position < RECORD_FIELDS_MAX; position++)
		quoting[position] = RECORD_QUOTES_ARE_TEXT;
	stpcpy(trial->text, line);
	if (record_split_with(trial, layout->separator, quoting, RECORD_FIELDS_MAX) ||
	    trial->count < layout->width)
		return NULL;
	if (layout->positions[COLUMN_SIZE] >= 0)
		size = trial->fields[layout->positions[COLUMN_SIZE]];
	if (*size && *size != '"' && !isdigit((unsigned char)*size))
		return NULL;
	return trial->fields[layout->positions[COLUMN_PATH]];
}

/* Prose has commas, so in CSV the number of fields alone tells little. */
static bool looks_like_row(struct rows *rows, const char *line)
{
	const char *path = path_in_line(rows, line);

	return path && (may_be_unquoted(&rows->layout) || rows->has_bare_paths || !is_bare(path));
}

static bool could_stand_alone(struct rows *rows)
{
	const char *path = path_in_line(rows, rows->record.text);

	if (path && !rows->has_rows)
		rows->has_bare_paths = is_bare(path);
	return looks_like_row(rows, rows->record.text);
}

static const char *refuse_doubt(struct rows *rows)
{
	snprintf(rows->problem, sizeof(rows->problem),
		 "its quote runs on into line %" PRIu64
		 ", which looks like a row (close the quote, or delete that column)",
		 rows->ahead.line);
	return rows->problem;
}

/* Takes the lines that belong to a record whose first line leaves a quote open. */
static const char *read_rest(struct rows *rows)
{
	struct record *record = &rows->record, *ahead = &rows->ahead;
	const char separator = rows->layout.separator;
	const size_t first_length = record->length;
	const bool in_doubt = could_stand_alone(rows);
	bool may_end = in_doubt && may_be_unquoted(&rows->layout);
	const char *problem = NULL;

	while (!problem && record->is_open) {
		const int rc = record_read_line(ahead, &rows->file, separator, &problem);

		if (rc < 0)
			return problem;
		rows->has_ahead = rc > 0 && in_doubt && looks_like_row(rows, ahead->text);
		if ((rc == 0 || rows->has_ahead) && may_end) {
			record->text[first_length] = '\0';
			return NULL;
		}
		if (rc == 0 || rows->has_ahead)
			return rc == 0 ? "its quote is not closed" : refuse_doubt(rows);
		may_end &= ahead->text[strspn(ahead->text, " \t")] == '\0';
		problem = record_join(record, ahead, separator);
	}
	rows->spans_lines = true;
	return problem;
}

int rows_read(struct rows *rows, const char **problem)
{
	const char separator = rows->layout.separator;
	int rc = 1;

	rows->spans_lines = false;
	if (!separator)
		return record_read(&rows->record, &rows->file, separator, problem);
	if (rows->has_ahead)
		record_copy(&rows->record, &rows->ahead);
	else
		rc = record_read_line(&rows->record, &rows->file, separator, problem);
	rows->has_ahead = false;
	if (rc <= 0 || !rows->record.is_open)
		return rc;
	*problem = read_rest(rows);
	return *problem ? -1 : 1;
}

static const char *split_with(struct rows *rows, enum record_quoting ignored)
{
	enum record_quoting quoting[RECORD_FIELDS_MAX];

	set_quoting(quoting, &rows->layout, ignored);
	return record_split_with(&rows->record, rows->layout.separator, quoting,
				 rows->layout.width);
}

/* A stray quote leaves the line unsound, or short of fields. */
static const char *split_unless_stray(struct rows *rows)
{
	const char *problem;

	stpcpy(rows->trial.text, rows->record.text);
	problem = split_with(rows, RECORD_QUOTES_MAY_LEAD);
	if (!problem && rows->record.count >= rows->layout.width)
		return NULL;
	stpcpy(rows->record.text, rows->trial.text);
	return split_with(rows, RECORD_QUOTES_ARE_TEXT);
}

const char *rows_split(struct rows *rows)
{
	const struct layout *layout = &rows->layout;
	struct record *record = &rows->record;
	const char *problem;

	if (rows->spans_lines)
		problem = record_split(record, layout->separator);
	else if (may_be_unquoted(layout))
		problem = split_unless_stray(rows);
	else
		problem = split_with(rows, RECORD_QUOTES_MAY_LEAD);
	if (!problem && record->count >= layout->width && !record_is_blank(record)) {
		rows->has_rows = true;
		rows->has_bare_paths |= is_bare(record->fields[layout->positions[COLUMN_PATH]]);
	}
	return problem;
}
