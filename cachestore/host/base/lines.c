/* Splits a file into lines, in a buffer that the caller provides. */
#include "cachestore/host/base/lines.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

/* The longest line that is visited whole. The buffer's last byte is kept for the NUL. */
#define LENGTH_MAX (CS_LINE_MAX - 1)

struct line_reader {
	int (*visit)(char *line, void *arg);
	void *arg;
	char *buffer;
	size_t length;	 /* of the text in the buffer that has not been visited yet */
	bool skips_line; /* that text continues a long line, whose start has been visited */
};

/*
 * Visits each complete line in the buffer, and moves the incomplete one that follows to the front.
 * A line that fills the whole buffer is visited as far as it goes.
 */
static int visit_buffered_lines(struct line_reader *reader)
{
	char *const limit = reader->buffer + reader->length;
	char *line = reader->buffer;

	for (;;) {
		char *const newline = memchr(line, '\n', limit - line);
		char *const end = newline ? newline : limit;

		if (!newline && limit - line < LENGTH_MAX)
			break;
		*end = '\0';
		if (!reader->skips_line) {
			const int rc = reader->visit(line, reader->arg);

			if (rc != 0)
				return rc;
		}
		reader->skips_line = !newline;
		line = newline ? newline + 1 : limit;
	}
	reader->length = limit - line;
	memmove(reader->buffer, line, reader->length);
	return 0;
}

static int visit_lines(struct line_reader *reader, int fd)
{
	int rc = 0;

	while (rc == 0) {
		const long n =
			SYS(read, fd, reader->buffer + reader->length, LENGTH_MAX - reader->length);

		if (n <= 0)
			return (int)n;
		reader->length += n;
		rc = visit_buffered_lines(reader);
	}
	return rc;
}

int cs_lines_each(const char *path, char buffer[CS_LINE_MAX], int (*visit)(char *line, void *arg),
		  void *arg)
{
	struct line_reader reader = { .visit = visit, .arg = arg, .buffer = buffer };
	const int fd = cs_open(path, O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	rc = visit_lines(&reader, fd);
	SYS(close, fd);
	return rc;
}
