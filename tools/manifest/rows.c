/*
 * Decides what a quote that is left open at the end of a line means. Usually it starts a field that
 * goes on in the next line. But if the line could be a whole row, and a later line looks like a row
 * too, the quote is probably a stray one:
 *
 *	path	text
 *	1.mp3	"It was late,
 *	2.mp3	so we left."
 *
 * In a table of a kind that is often unquoted, those are taken as two rows. In any other table, or
 * if other text lies between the two lines, the manifest is refused, since a guess could lose rows.
 */
#include "tools/manifest/rows.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Prose has no tabs or bars in it, so tables with those separators are often written unquoted. */
static bool may_be_unquoted(const struct layout *layout)
{
	return layout->separator == '\t' || layout->separator == '|';
}

/* A bare path has no slash and no suffix. Unlike "cat/1" or "1.jpg", it could be prose. */
static bool is_bare(const char *path)
{
	const char *dot = strrchr(path, '.');
	const bool has_suffix = dot && isalnum((unsigned char)dot[1]);

	return !strchr(path, '/') && !has_suffix;
}

static bool could_be_size(const char *text)
{
	return *text == '\0' || *text == '"' || isdigit((unsigned char)*text);
}

/* Returns the path that a line would have as a row with no quoting, or NULL if it cannot be one. */
static const char *path_in_line(struct rows *rows, const char *line)
{
	const struct layout *layout = &rows->layout;
	const int size_position = layout->positions[COLUMN_SIZE];
	enum record_quoting quoting[RECORD_FIELDS_MAX];
	struct record *scratch = &rows->scratch;

	for (unsigned position = 0; position < RECORD_FIELDS_MAX; position++)
		quoting[position] = RECORD_QUOTES_ARE_TEXT;
	stpcpy(scratch->text, line);
	if (record_split_with(scratch, layout->separator, quoting, RECORD_FIELDS_MAX) != NULL)
		return NULL;
	if (scratch->count < layout->width)
		return NULL;
	if (size_position != LAYOUT_ABSENT && !could_be_size(scratch->fields[size_position]))
		return NULL;
	return scratch->fields[layout->positions[COLUMN_PATH]];
}

static bool looks_like_row(struct rows *rows, const char *line)
{
	const char *path = path_in_line(rows, line);

	if (!path)
		return false;
	if (may_be_unquoted(&rows->layout))
		return true;
	/* Prose has commas, so in CSV the path must also look like those of the other rows. */
	return rows->has_bare_paths || !is_bare(path);
}

/* Returns whether the first line of the current record could be a whole row. */
static bool could_stand_alone(struct rows *rows)
{
	const char *path = path_in_line(rows, rows->record.text);

	/* Before the first row, this line is the only example of the manifest's paths. */
	if (path && !rows->has_rows)
		rows->has_bare_paths = is_bare(path);
	return looks_like_row(rows, rows->record.text);
}

static const char *describe_ambiguous_quote(struct rows *rows)
{
	snprintf(rows->problem, sizeof(rows->problem),
		 "its quote runs on into line %" PRIu64
		 ", which looks like a row (close the quote, or delete that column)",
		 rows->next_line.line);
	return rows->problem;
}

static bool is_blank(const char *line)
{
	return line[strspn(line, " \t")] == '\0';
}

/* Completes a record whose first line leaves a quote open. Returns NULL, or what is wrong. */
static const char *read_rest(struct rows *rows)
{
	struct record *record = &rows->record, *next_line = &rows->next_line;
	const char separator = rows->layout.separator;
	const size_t first_line_length = record->length;
	const bool is_ambiguous = could_stand_alone(rows);
	bool may_be_stray = is_ambiguous && may_be_unquoted(&rows->layout);

	while (record->is_open) {
		const char *problem;
		const int rc = record_read_line(next_line, &rows->file, separator, &problem);
		const bool at_end = rc == 0;

		if (rc < 0)
			return problem;
		rows->has_next_line =
			!at_end && is_ambiguous && looks_like_row(rows, next_line->text);
		if (may_be_stray && (at_end || rows->has_next_line)) {
			/* The record is just its first line. Any that were joined are blank. */
			record->text[first_line_length] = '\0';
			return NULL;
		}
		if (at_end)
			return "its quote is not closed";
		if (rows->has_next_line)
			return describe_ambiguous_quote(rows);
		if (!is_blank(next_line->text))
			may_be_stray = false;
		problem = record_join(record, next_line, separator);
		if (problem)
			return problem;
	}
	rows->spans_lines = true;
	return NULL;
}

int rows_read(struct rows *rows, const char **problem)
{
	const char separator = rows->layout.separator;

	rows->spans_lines = false;
	/* A list has no ignored columns, so its quotes always enclose a path. */
	if (separator == '\0')
		return record_read(&rows->record, &rows->file, separator, problem);
	if (rows->has_next_line) {
		record_copy(&rows->record, &rows->next_line);
		rows->has_next_line = false;
	} else {
		const int rc = record_read_line(&rows->record, &rows->file, separator, problem);

		if (rc <= 0)
			return rc;
	}
	if (!rows->record.is_open)
		return 1;
	*problem = read_rest(rows);
	return *problem ? -1 : 1;
}

/* Splits the record, with the given rule for ignored columns. In the others, quotes enclose. */
static const char *split_with(struct rows *rows, enum record_quoting in_ignored)
{
	const struct layout *layout = &rows->layout;
	enum record_quoting quoting[RECORD_FIELDS_MAX];

	for (unsigned position = 0; position < layout->width; position++)
		quoting[position] = in_ignored;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (layout->positions[column] != LAYOUT_ABSENT)
			quoting[layout->positions[column]] = RECORD_QUOTES_ENCLOSE;
	return record_split_with(&rows->record, layout->separator, quoting, layout->width);
}

/*
 * Splits a line that may be unquoted. A stray quote makes the first attempt fail, or leaves it
 * short of fields. The line is then split again, with the quotes of ignored columns taken as text.
 */
static const char *split_allowing_stray_quotes(struct rows *rows)
{
	const char *problem;

	stpcpy(rows->scratch.text, rows->record.text);
	problem = split_with(rows, RECORD_QUOTES_MAY_LEAD);
	if (!problem && rows->record.count >= rows->layout.width)
		return NULL;
	stpcpy(rows->record.text, rows->scratch.text);
	return split_with(rows, RECORD_QUOTES_ARE_TEXT);
}

/* Notes what this manifest's paths look like, for looks_like_row(). */
static void learn_from_row(struct rows *rows)
{
	const struct record *record = &rows->record;

	if (record->count < rows->layout.width || record_is_blank(record))
		return;
	rows->has_rows = true;
	if (is_bare(record->fields[rows->layout.positions[COLUMN_PATH]]))
		rows->has_bare_paths = true;
}

const char *rows_split(struct rows *rows)
{
	const char *problem;

	if (rows->spans_lines)
		problem = record_split(&rows->record, rows->layout.separator);
	else if (may_be_unquoted(&rows->layout))
		problem = split_allowing_stray_quotes(rows);
	else
		problem = split_with(rows, RECORD_QUOTES_MAY_LEAD);
	if (!problem)
		learn_from_row(rows);
	return problem;
}
