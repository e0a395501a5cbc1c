#include "tools/manifest/record.h"

#include <string.h>

#include "tools/util/text.h"

int record_read(struct record *record, struct text_file *file, char separator, const char **fault)
{
	bool quoted = false, may_quote = true;
	size_t length = 0;
	int c;

	record->line = file->line;
	*fault = NULL;
	while (!*fault && (c = text_file_get(file, quoted)) >= 0 && (quoted || c != '\n')) {
		if (c == '\0')
			*fault = "it has a NUL byte (is it a text file?)";
		else if (length == sizeof(record->text) - 1)
			*fault = quoted ? "its quote is not closed within 64 KiB"
					: "it has more than 64 KiB";
		else
			record->text[length++] = (char)c;
		/* Files that were joined may each bring a byte-order mark. */
		if (length == strlen(TEXT_MARK) && memcmp(record->text, TEXT_MARK, length) == 0) {
			length = 0;
			may_quote = true;
			continue;
		}
		/* Two quotes in a row close and open again, which comes to the same. */
		if (c == '"' && may_quote)
			quoted = !quoted;
		else if (!quoted)
			may_quote = c == separator || (may_quote && c == ' ');
	}
	record->text[length] = '\0';
	*fault = *fault ?: file->fault ?: quoted ? "its quote is not closed" : NULL;
	return *fault ? -1 : c >= 0 || length > 0;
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
	record->count = 0;
	for (char *field = record->text; field;) {
		char *start = field + strspn(field, " ");
		const bool quoted = *start == '"';
		char *end = quoted ? unquote(field, start) : strchrnul(start, separator);

		if (!end)
			return "its quote is not closed";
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
