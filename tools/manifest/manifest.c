#include "tools/manifest/manifest.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/manifest/rows.h"
#include "tools/net/http.h"
#include "tools/source/address.h"
#include "tools/util/parse.h"
#include "tools/util/path.h"

#define SEPARATORS "\t,;|"
/* So far into a list, a header is more likely one under a title than the name of a file. */
#define TITLE_LINES_MAX 20

static const char *const column_names[COLUMN_COUNT] = { "path", "size", "mtime", "etag" };

struct manifest {
	struct rows rows;
	const char *source;
	bool starts_with_fields;
	uint64_t count;			 /* of rows, with the header */
	uint64_t sized_rows, total_size; /* so far */
	struct record trial;
	char header[RECORD_MAX];
	char etag[HTTP_FIELD_MAX];
	char error[256];
};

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

/* Reads the record as a header. Returns how many of its fields name a column. */
static unsigned try_header(struct manifest *manifest, char separator, struct layout *out)
{
	struct record *trial = &manifest->trial;
	unsigned known = 0;

	stpcpy(trial->text, manifest->rows.record.text);
	if (record_split(trial, separator))
		return 0;
	*out = (struct layout){ trial->count > 1 ? separator : '\0',
				trial->count,
				{ -1, -1, -1, -1 } };
	for (unsigned i = 0; i < trial->count; i++) {
		for (int column = 0; column < COLUMN_COUNT; column++) {
			if (strcasecmp(trial->fields[i], column_names[column]) != 0)
				continue;
			out->positions[column] = out->positions[column] < 0 ? (int)i : INT_MAX;
			known++;
		}
	}
	return out->width > 1 || out->positions[COLUMN_PATH] >= 0 ? known : 0;
}

static bool find_header(struct manifest *manifest, struct layout *out)
{
	for (const char *separator = SEPARATORS; *separator; separator++)
		if (try_header(manifest, *separator, out) > 0)
			return true;
	return false;
}

static int adopt_header(struct manifest *manifest, const struct layout *layout)
{
	if (layout->positions[COLUMN_PATH] < 0)
		return fail(manifest, "the header has no column called 'path'");
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (layout->positions[column] == INT_MAX)
			return fail(manifest, "the header has two columns called '%s'",
				    column_names[column]);
	manifest->rows.layout = *layout;
	stpcpy(manifest->header, manifest->rows.record.text);
	return 1;
}

/* Returns 1 if the record is not a row. */
static int check_for_header(struct manifest *manifest)
{
	const char *text = manifest->rows.record.text;
	struct layout layout;

	if (manifest->count == 0) {
		/* Excel names its separator so, and pads empty rows with it. */
		if (text[strspn(text, SEPARATORS " ")] == '\0' ||
		    (strncasecmp(text, "sep=", 4) == 0 && strlen(text) == 5))
			return 1;
		manifest->count++;
		manifest->starts_with_fields = strpbrk(text, SEPARATORS);
		return find_header(manifest, &layout) ? adopt_header(manifest, &layout) : 0;
	}
	/* Files that were joined each bring their own. */
	if (manifest->rows.layout.separator)
		return strcasecmp(text, manifest->header) == 0;
	if (manifest->count++ < TITLE_LINES_MAX && find_header(manifest, &layout) &&
	    layout.separator)
		return fail(manifest, "a header must come first (delete the lines above it)");
	return 0;
}

static char *field(const struct manifest *manifest, enum column column)
{
	const int position = manifest->rows.layout.positions[column];

	return position < 0 ? "" : manifest->rows.record.fields[position];
}

/* With other quotes or blanks than the first. */
static bool repeats_header(const struct manifest *manifest)
{
	unsigned known = 0;

	for (int column = 0; column < COLUMN_COUNT; column++)
		known += strcasecmp(field(manifest, column), column_names[column]) == 0;
	return known > 1;
}

static int check_width(struct manifest *manifest)
{
	struct record *record = &manifest->rows.record;
	const unsigned width = manifest->rows.layout.width;

	while (record->count > width && *record->fields[record->count - 1] == '\0')
		record->count--;
	if (record->count == width)
		return 0;
	return fail(manifest, "it has %u field%s, and the header %u%s", record->count,
		    record->count == 1 ? "" : "s", width,
		    record->count > width
			    ? " (put quotes around a path that has the separator in it)"
			    : "");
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
		if (address_kind(manifest->source) == ADDRESS_HTTP) {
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
	problem = path_fault(path);
	return problem ? fail(manifest, "%s", problem) : 0;
}

static int read_path(struct manifest *manifest, struct manifest_row *row)
{
	char *path = field(manifest, COLUMN_PATH);

	if (*path == '\0')
		return fail(manifest, "the path is empty");
	row->path = path;
	row->is_dir = strchr(path, '\0')[-1] == '/';
	return manifest->source ? make_relative(manifest, row, path) : 0;
}

static int read_size(struct manifest *manifest, struct manifest_row *row)
{
	char *text = field(manifest, COLUMN_SIZE), *point = strchr(text, '.');

	/* pandas writes "12.0" once a column has a gap. "12.000" may be twelve thousand. */
	if (point && (strcmp(point, ".0") == 0 || strcmp(point, ".00") == 0))
		*point = '\0';
	row->has_size = *text;
	if (row->has_size && !parse_count(text, &row->size) && !parse_scientific(text, &row->size))
		return fail(manifest,
			    "the size '%.40s' is not a whole number of bytes, in digits alone",
			    text);
	return 0;
}

/* A spreadsheet's last row would become a file that is not there. */
static int check_for_total(struct manifest *manifest, const struct manifest_row *row)
{
	if (!row->has_size)
		return 0;
	if (manifest->sized_rows > 1 && row->size == manifest->total_size &&
	    strcasestr(row->path, "total") && !strpbrk(row->path, "./"))
		return fail(manifest, "it is the total of the sizes above it (delete that line)");
	manifest->sized_rows++;
	manifest->total_size += row->size;
	return 0;
}

static int read_mtime(struct manifest *manifest, struct manifest_row *row)
{
	const char *text = field(manifest, COLUMN_MTIME);

	row->has_mtime = *text;
	if (row->has_mtime && !parse_seconds(text, &row->mtime) && !parse_date(text, &row->mtime))
		return fail(
			manifest,
			"the mtime '%.40s' is neither seconds since 1970 nor like 2024-03-01T12:00:00Z",
			text);
	return 0;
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

/* Returns 1 if the record holds a row. */
static int read_row(struct manifest *manifest, struct manifest_row *row)
{
	struct record *record = &manifest->rows.record;
	int rc = check_for_header(manifest);
	const char *problem;

	if (rc != 0)
		return rc < 0 ? rc : 0;
	if ((problem = rows_split(&manifest->rows)))
		return fail(manifest, "%s", problem);
	if (record_is_blank(record))
		return 0;
	rc = check_width(manifest);
	if (rc < 0 || repeats_header(manifest))
		return rc;
	*row = (struct manifest_row){ .line = record->line };
	rc = read_path(manifest, row);
	rc = rc ?: read_size(manifest, row);
	rc = rc ?: check_for_total(manifest, row);
	rc = rc ?: read_mtime(manifest, row);
	rc = rc ?: read_etag(manifest, row);
	return rc < 0 ? rc : *row->path != '\0';
}

int manifest_next(struct manifest *manifest, struct manifest_row *out)
{
	const char *problem;
	int rc;

	while ((rc = rows_read(&manifest->rows, &problem)) > 0)
		if ((rc = read_row(manifest, out)) != 0)
			return rc;
	return rc < 0 ? fail(manifest, "%s", problem) : 0;
}

int manifest_open(struct manifest **out, int fd, const char *source)
{
	struct manifest *manifest = calloc(1, sizeof(*manifest));
	int rc = manifest ? text_file_open(&manifest->rows.file, fd) : -ENOMEM;

	if (!manifest)
		close(fd);
	if (rc < 0) {
		free(manifest);
		return rc;
	}
	manifest->source = source;
	manifest->rows.layout = (struct layout){ '\0', 1, { 0, -1, -1, -1 } };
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
