#include "tools/util/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "cachestore/host/read/cache.h"
#include "tools/util/text.h"

#define ERASE_LINE "\r\033[K"

static bool status_shown; /* guarded by stderr's lock */
static char *copy;
static size_t copy_size;

void report_escaped(FILE *stream, const char *text)
{
	while (*text) {
		const unsigned char *byte = (const unsigned char *)text;
		size_t length = text_char_length(text);
		bool control =
			byte[0] < ' ' || byte[0] == 0x7f || (byte[0] == 0xc2 && byte[1] < 0xa0);

		if (length == 0 || control || byte[0] == '\\') {
			fprintf(stream, "\\x%02x", byte[0]);
			length = 1;
		} else {
			fwrite(text, 1, length, stream);
		}
		text += length;
	}
}

void report_into(char *out, size_t size)
{
	copy = out;
	copy_size = size;
}

void report(const char *format, ...)
{
	char *message;
	va_list args;

	va_start(args, format);
	if (vasprintf(&message, format, args) < 0)
		message = NULL;
	va_end(args);

	if (copy && message)
		snprintf(copy, copy_size, "%s", message);
	flockfile(stderr);
	fputs(status_shown ? ERASE_LINE "larder: " : "larder: ", stderr);
	report_escaped(stderr, message ? message : "out of memory");
	fputc('\n', stderr);
	fflush(stderr);
	status_shown = false;
	funlockfile(stderr);
	free(message);
}

bool report_failed(int rc, const char *action, const char *subject)
{
	bool full = rc == -ENOSPC || rc == -EDQUOT;

	if (rc < 0)
		report("cannot %s '%s': %s%s", action, subject, cs_strerror(rc),
		       full ? " (free some space and run the fill again; it will resume)" : "");
	return rc < 0;
}

void report_status(const char *line)
{
	flockfile(stderr);
	if (*line || status_shown)
		fprintf(stderr, ERASE_LINE "%s", line);
	fflush(stderr);
	status_shown = *line;
	funlockfile(stderr);
}
