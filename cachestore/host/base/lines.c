#include "cachestore/host/base/lines.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

#include "cachestore/host/base/io.h"
#include "cachestore/host/base/sys.h"

static int visit_lines(int fd, char *buffer, int (*visit)(char *line, void *arg), void *arg)
{
	const size_t room = CS_LINE_MAX - 1;
	bool is_tail = false; /* of a line whose start has been visited */
	size_t kept = 0;
	long n;

	while ((n = SYS(read, fd, buffer + kept, room - kept)) > 0) {
		char *line = buffer, *limit = buffer + kept + n, *end;

		while ((end = memchr(line, '\n', limit - line)) || line + room == limit) {
			const bool is_cut = !end;
			int rc;

			*(is_cut ? limit : end) = '\0';
			rc = is_tail ? 0 : visit(line, arg);
			if (rc != 0)
				return rc;
			is_tail = is_cut;
			line = is_cut ? limit : end + 1;
		}
		kept = limit - line;
		memmove(buffer, line, kept);
	}
	return (int)n;
}

int cs_lines_each(const char *path, char buffer[CS_LINE_MAX], int (*visit)(char *line, void *arg),
		  void *arg)
{
	const int fd = cs_open(path, O_RDONLY);
	int rc;

	if (fd < 0)
		return fd;
	rc = visit_lines(fd, buffer, visit, arg);
	SYS(close, fd);
	return rc;
}
