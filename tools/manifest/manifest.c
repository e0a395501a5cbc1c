/*
 * Reads the rows of a manifest, and checks their values. A manifest is read as a list unless its
 * first line is a header. Manifests are often saved by spreadsheets or joined with cat, so what
 * those add is passed over where that is safe, and anything that is in doubt is refused.
 *
 * Below this file, rows.c and record.c find the fields, and text_file.c decodes the text.
 */
#include "tools/manifest/manifest.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/manifest/rows.h"
#include "tools/net/http_reply.h"
#include "tools/source/address.h"
#include "tools/util/parse.h"
#include "tools/util/path.h"
#include "tools/util/text.h"

/* Up to this far into a list, a line that looks like a header is taken for one under a title. */
#define TITLE_LINES_MAX 20

struct manifest {
	struct rows rows;
	const char *source;

	uint64_t records_seen;	 /* from the first with any text, but for a table's rows */
	bool starts_with_fields; /* that first record has a separator in it */
	char header[RECORD_MAX]; /* the text of a table's header */
	struct record scratch;

	uint64_t sized_rows, total_size; /* of the rows so far that have a size */
	char etag[HTTP_FIELD_MAX];	 /* of the current row */
	char error[256];
};

/* Sets the error, after the number of the current line. Returns -EINVAL. */
static __attribute__((format(printf, 2, 3))) int fail(struct manifest *manifest, const char *format,
						      ...)
{
	const int length = snprintf(manifest->error, sizeof(manifest->error), "line %" PRIu64 ": ",
				    manifest->rows.record.line);
	va_list args;

	va_start(args, format);
	vsnprintf(manifest->error + length, sizeof(manifest->error) - length, format, args);
	va_end(args);
	return -EINVAL;
}

static int adopt_header(struct manifest *manifest, const struct layout *layout)
{
	if (layout->positions[COLUMN_PATH] == LAYOUT_ABSENT)
		return fail(manifest, "the header has no column called 'path'");
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (layout->positions[column] == LAYOUT_REPEATED)
			return fail(manifest, "the header has two columns called '%s'",
				    layout_column_name(column));
	manifest->rows.layout = *layout;
	stpcpy(manifest->header, manifest->rows.record.text);
	return 0;
}

/* Excel may start a file with a line such as "sep=;", and fills empty rows with separators. */
static bool is_preamble(const char *text)
{
	if (text[strspn(text, LAYOUT_SEPARATORS " ")] == '\0')
		return true;
	return strncasecmp(text, "sep=", strlen("sep=")) == 0 && strlen(text) == strlen("sep=;");
}

/* Returns as may_be_row() does, for a record that has no text before it. */
static int check_first_record(struct manifest *manifest)
{
	const char *text = manifest->rows.record.text;
	struct layout layout;

	if (is_preamble(text))
		return 0;
	manifest->records_seen = 1;
	manifest->starts_with_fields = strpbrk(text, LAYOUT_SEPARATORS) != NULL;
	if (!layout_parse_header(&layout, text, &manifest->scratch))
		return 1;
	return adopt_header(manifest, &layout);
}

/* Returns 1 if the record may be a row, 0 if it is a header or comes before one, or an error. */
static int may_be_row(struct manifest *manifest)
{
	const char *text = manifest->rows.record.text;
	struct layout layout;

	if (manifest->records_seen == 0)
		return check_first_record(manifest);
	/* Tables that were joined each bring their own header. */
	if (manifest->rows.layout.separator)
		return strcasecmp(text, manifest->header) == 0 ? 0 : 1;
	manifest->records_seen++;
	if (manifest->records_seen > TITLE_LINES_MAX)
		return 1;
	if (layout_parse_header(&layout, text, &manifest->scratch) && layout.separator)
		return fail(manifest, "a header must come first (delete the lines above it)");
	return 1;
}

/* Returns the current row's text in that column, which is empty if there is no such column. */
static char *field(const struct manifest *manifest, enum column column)
{
	const int position = manifest->rows.layout.positions[column];

	return position == LAYOUT_ABSENT ? "" : manifest->rows.record.fields[position];
}

/* Recognises a repeated header that has other quotes or blanks than the first one. */
static bool repeats_header(const struct manifest *manifest)
{
	unsigned matches = 0;

	for (int column = 0; column < COLUMN_COUNT; column++)
		if (strcasecmp(field(manifest, column), layout_column_name(column)) == 0)
			matches++;
	/* One match is not enough, since a file may be called "path". */
	return matches > 1;
}

static int check_width(struct manifest *manifest)
{
	struct record *record = &manifest->rows.record;
	const unsigned width = manifest->rows.layout.width;
	const char *advice = "";

	/* A spreadsheet may add empty fields at the end. */
	while (record->count > width && *record->fields[record->count - 1] == '\0')
		record->count--;
	if (record->count == width)
		return 0;
	if (record->count > width)
		advice = " (put quotes around a path that has the separator in it)";
	return fail(manifest, "it has %s, but the header has %u%s",
		    text_count(record->count, "field").text, width, advice);
}

/* Decodes, in place, the part of a URL that follows the source's address. */
static int unescape_url(struct manifest *manifest, char *path)
{
	int length, rc = 0;
	char *plain;

	if (strpbrk(path, "?#"))
		return fail(manifest,
			    "the URL has a query or a fragment (signed URLs are not supported)");
	plain = curl_easy_unescape(NULL, path, 0, &length);
	if (!plain)
		return fail(manifest, "out of memory");
	if (strlen(plain) == (size_t)length)
		stpcpy(path, plain);
	else
		rc = fail(manifest, "the URL has %%00 in it");
	curl_free(plain);
	return rc;
}

/* Sets the row's path to `path` as the dataset has it: tidy, and relative to the source. */
static int make_relative(struct manifest *manifest, struct manifest_row *row, char *path)
{
	const size_t length = strlen(manifest->source);
	const bool starts_with_source = strncmp(path, manifest->source, length) == 0 &&
					(path[length] == '/' || path[length] == '\0');
	const char *problem;

	if (starts_with_source) {
		path += length;
		if (source_kind_of(manifest->source)->address_is_escaped) {
			const int rc = unescape_url(manifest, path);

			if (rc < 0)
				return rc;
		}
	} else if (*path == '/' || strstr(path, "://")) {
		return fail(manifest, "the path is absolute, and not within '%.160s'",
			    manifest->source);
	}
	path_tidy(path);
	row->path = path;
	problem = path_problem(path);
	if (problem)
		return fail(manifest, "%s", problem);
	return 0;
}

static int read_path(struct manifest *manifest, struct manifest_row *row)
{
	char *path = field(manifest, COLUMN_PATH);

	row->path = path;
	if (*path == '\0')
		return fail(manifest, "the path is empty");
	row->is_dir = path[strlen(path) - 1] == '/';
	if (!manifest->source)
		return 0;
	return make_relative(manifest, row, path);
}

static int read_size(struct manifest *manifest, struct manifest_row *row)
{
	char *text = field(manifest, COLUMN_SIZE);
	char *point = strchr(text, '.');

	/*
	 * pandas writes "12.0" once a column has a gap in it. Three zeros are not removed, since
	 * "12.000" may mean twelve thousand.
	 */
	if (point && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0))
		*point = '\0';
	if (*text == '\0')
		return 0;
	row->has_size = true;
	if (parse_count(text, &row->size) || parse_scientific(text, &row->size))
		return 0;
	return fail(manifest, "the size '%.40s' is not a whole number of bytes, in digits alone",
		    text);
}

/* Refuses a spreadsheet's row of totals, which would become a file that does not exist. */
static int check_for_total(struct manifest *manifest, const struct manifest_row *row)
{
	bool is_sum;

	if (!row->has_size)
		return 0;
	is_sum = manifest->sized_rows > 1 && row->size == manifest->total_size;
	if (is_sum && strcasestr(row->path, "total") && !strpbrk(row->path, "./"))
		return fail(manifest, "it is the total of the sizes above it (delete that line)");
	manifest->sized_rows++;
	manifest->total_size += row->size;
	return 0;
}

static int read_mtime(struct manifest *manifest, struct manifest_row *row)
{
	const char *text = field(manifest, COLUMN_MTIME);

	if (*text == '\0')
		return 0;
	row->has_mtime = true;
	if (parse_seconds(text, &row->mtime) || parse_date(text, &row->mtime))
		return 0;
	return fail(manifest,
		    "the mtime '%.40s' is neither seconds since 1970 nor like 2024-03-01T12:00:00Z",
		    text);
}

static int read_etag(struct manifest *manifest, struct manifest_row *row)
{
	const char *text = field(manifest, COLUMN_ETAG);

	http_bare_etag(manifest->etag, text);
	row->etag = manifest->etag;
	if (*text && !*row->etag)
		return fail(manifest, "the etag has more than 255 bytes, or a control character");
	return 0;
}

static int read_fields(struct manifest *manifest, struct manifest_row *row)
{
	int rc;

	*row = (struct manifest_row){ .line = manifest->rows.record.line };
	rc = read_path(manifest, row);
	if (rc < 0)
		return rc;
	rc = read_size(manifest, row);
	if (rc < 0)
		return rc;
	rc = check_for_total(manifest, row);
	if (rc < 0)
		return rc;
	rc = read_mtime(manifest, row);
	if (rc < 0)
		return rc;
	return read_etag(manifest, row);
}

/* Returns 1 with the row that the current record holds, 0 if it holds none, or an error. */
static int parse_record(struct manifest *manifest, struct manifest_row *row)
{
	const char *problem;
	int rc = may_be_row(manifest);

	if (rc <= 0)
		return rc;
	problem = rows_split(&manifest->rows);
	if (problem)
		return fail(manifest, "%s", problem);
	if (record_is_blank(&manifest->rows.record))
		return 0;
	rc = check_width(manifest);
	if (rc < 0)
		return rc;
	if (repeats_header(manifest))
		return 0;
	rc = read_fields(manifest, row);
	if (rc < 0)
		return rc;
	/* A row for the root, such as the "." that find prints, is passed over. */
	return *row->path == '\0' ? 0 : 1;
}

int manifest_next(struct manifest *manifest, struct manifest_row *out)
{
	for (;;) {
		const char *problem;
		int rc = rows_read(&manifest->rows, &problem);

		if (rc < 0)
			return fail(manifest, "%s", problem);
		if (rc == 0)
			return 0;
		rc = parse_record(manifest, out);
		if (rc != 0)
			return rc;
	}
}

int manifest_open(struct manifest **out, int fd, const char *source)
{
	struct manifest *manifest = calloc(1, sizeof(*manifest));
	int rc;

	if (!manifest) {
		close(fd);
		return -ENOMEM;
	}
	rc = text_file_open(&manifest->rows.file, fd);
	if (rc < 0) {
		free(manifest);
		return rc;
	}
	manifest->source = source;
	manifest->rows.layout = layout_of_list();
	*out = manifest;
	return 0;
}

void manifest_close(struct manifest *manifest)
{
	if (manifest)
		text_file_close(&manifest->rows.file);
	free(manifest);
}

bool manifest_may_be_table(const struct manifest *manifest)
{
	return manifest->starts_with_fields && !manifest->rows.layout.separator;
}

const char *manifest_error(const struct manifest *manifest)
{
	return manifest->error;
}
