/* Parses /proc/thread-self/mountinfo, whose format is described in proc(5). */
#include "cachestore/host/base/mountinfo.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

struct visitor {
	int (*visit)(const struct cs_mountinfo *mount, void *arg);
	void *arg;
};

/* The kernel writes a space, tab, newline or backslash as a backslash and three octal digits. */
static char *unescape(char *field)
{
	char *to = field;

	for (const char *from = field; *from; to++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	*to = '\0';
	return field;
}

/* Returns the next field, and moves `*line` past it. At the end of the line it returns "". */
static const char *next_field(char **line)
{
	char *field = strsep(line, " ");

	return field ? unescape(field) : "";
}

/* Parses "MAJOR:MINOR". */
static uint64_t parse_device(const char *text)
{
	char *colon;
	const unsigned long major = strtoul(text, &colon, 10);
	const unsigned long minor = *colon ? strtoul(colon + 1, NULL, 10) : 0;

	return makedev(major, minor);
}

/* A line is: ID PARENT MAJOR:MINOR ROOT POINT MOUNT-OPTIONS [TAG]... - TYPE SOURCE OPTIONS */
static int parse_line(char *line, void *arg)
{
	const struct visitor *visitor = arg;
	struct cs_mountinfo mount;

	mount.id = strtoul(next_field(&line), NULL, 10);
	mount.parent_id = strtoul(next_field(&line), NULL, 10);
	mount.dev = parse_device(next_field(&line));
	mount.root = next_field(&line);
	mount.point = next_field(&line);
	while (line && strcmp(next_field(&line), "-") != 0)
		continue;
	mount.type = next_field(&line);
	mount.source = next_field(&line);
	mount.options = next_field(&line);
	if (*mount.point != '/')
		return 0;
	return visitor->visit(&mount, visitor->arg);
}

int cs_mountinfo_each_in(const char *path, char buffer[CS_LINE_MAX],
			 int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg)
{
	struct visitor visitor = { .visit = visit, .arg = arg };

	return cs_lines_each(path, buffer, parse_line, &visitor);
}

int cs_mountinfo_each(char buffer[CS_LINE_MAX],
		      int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg)
{
	return cs_mountinfo_each_in("/proc/thread-self/mountinfo", buffer, visit, arg);
}
