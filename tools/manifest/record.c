#include "tools/manifest/record.h"

#include <string.h>

#include "tools/util/text.h"

#define NOT_CLOSED_IN_TIME "its quote is not closed within 64 KiB"

/* Follows the quotes in the text from `start`, which is that of a line. */
static void scan_quotes(struct record *record, size_t start, char separator)
{
	bool may_quote = true;

	for (const char *c = record->text + start; *c; c++) {
		/* Two quotes in a row close and open again, which comes to the same. */
		if (*c == '"' && may_quote)
			record->is_open = !record->is_open;
		else if (!record->is_open)
			may_quote = *c == separator || (may_quote && *c == ' ');
	}
}

static const char *read_ending(struct text_file *file, int first)
{
	if (first != '\r')
		return first < 0 ? "" : "\n";
	if (text_file_peek(file) != '\n')
		return "\r";
	text_file_get(file);
	return "\r\n";
}

static void start_record(struct record *record, const struct text_file *file)
{
	record->line = file->line;
	record->length = 0;
	record->is_open = false;
}

/* Returns as record_read(). */
static int append_line(struct record *record, struct text_file *file, char separator,
		       const char **problem)
{
	const size_t start = record->length;
	size_t length = start;
	int c;

	while ((c = text_file_get(file)) > 0 && c != '\n' && c != '\r' &&
	       length < sizeof(record->text) - 1) {
		record->text[length++] = (char)c;
		/* Files that were joined may each bring a byte-order mark. */
		if (length == strlen(TEXT_FILE_BOM) &&
		    memcmp(record->text, TEXT_FILE_BOM, length) == 0)
			length = start;
	}
	record->text[length] = '\0';
	record->length = length;
	record->ending = read_ending(file, c);
	scan_quotes(record, start, separator);
	if (c == '\0')
		*problem = "it has a NUL byte (is it a text file?)";
	else if (c > 0 && c != '\n' && c != '\r')
		*problem = record->is_open ? NOT_CLOSED_IN_TIME : "it has more than 64 KiB";
	else
		*problem = file->problem;
	return *problem ? -1 : c >= 0 || length > start;
}

static bool append_text(struct record *record, const char *text)
{
	if (strlen(text) >= sizeof(record->text) - record->length)
		return false;
	record->length = stpcpy(record->text + record->length, text) - record->text;
	return true;
}

int record_read_line(struct record *record, struct text_file *file, char separator,
		     const char **problem)
{
	start_record(record, file);
	return append_line(record, file, separator, problem);
}

int record_read(struct record *record, struct text_file *file, char separator, const char **problem)
{
	int rc = record_read_line(record, file, separator, problem);

	while (rc > 0 && record->is_open) {
		if (!*record->ending || !append_text(record, record->ending)) {
			*problem = *record->ending ? NOT_CLOSED_IN_TIME : "its quote is not closed";
			return -1;
		}
		if (append_line(record, file, separator, problem) < 0)
			return -1;
	}
	return rc;
}

const char *record_join(struct record *record, const struct record *line, char separator)
{
	const size_t start = record->length;

	if (!append_text(record, record->ending) || !append_text(record, line->text))
		return NOT_CLOSED_IN_TIME;
	record->ending = line->ending;
	scan_quotes(record, start, separator);
	return NULL;
}

void record_copy(struct record *to, const struct record *from)
{
	memcpy(to, from, offsetof(struct record, text) + from->length + 1);
}

/* Moves the text between the quotes to `field`. Returns what follows them, or NULL. */
static char *unquote(char *field, char *in)
{
	for (in++; *in; in++) {
		if (*in == '"' && *++in != '"') {
			*field = '\0';
			return in + strspn(in, " ");
		}
		*field++ = *in;
	}
	return NULL;
}

const char *record_split(struct record *record, char separator)
{
	return record_split_with(record, separator, NULL, 0);
}

const char *record_split_with(struct record *record, char separator,
			      const enum record_quoting *quoting, unsigned count)
{
	record->count = 0;
	for (char *field = record->text; field;) {
		const enum record_quoting rule =
			record->count < count ? quoting[record->count] : RECORD_QUOTES_ENCLOSE;
		char *start = field + strspn(field, " ");
		const bool quoted = *start == '"' && rule != RECORD_QUOTES_ARE_TEXT;
		char *end = quoted ? unquote(field, start) : strchrnul(start, separator);

		if (!end)
			return "its quote is not closed";
		if (rule == RECORD_QUOTES_MAY_LEAD)
			end = strchrnul(end, separator);
		if (!separator)
			end += strspn(end, "\t");
		if (*end && *end != separator)
			return "it goes on after a closing quote";
		if (record->count == RECORD_FIELDS_MAX)
			return "it has more than 256 fields";
		record->fields[record->count++] = field;
		start = *end ? end + 1 : NULL;
		*end = '\0';
		if (!quoted)
			text_trim(field);
		field = start;
	}
	return NULL;
}

bool record_is_blank(const struct record *record)
{
	for (unsigned i = 0; i < record->count; i++)
		if (*record->fields[i])
			return false;
	return true;
}
