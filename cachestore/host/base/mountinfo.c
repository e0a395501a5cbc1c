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

static const char *take_field(char **line)
{
	char *field = strsep(line, " ");

	return field ? unescape(field) : "";
}

static uint64_t parse_device(const char *text)
{
	char *colon;
	const unsigned long major = strtoul(text, &colon, 10);

	return makedev(major, *colon ? strtoul(colon + 1, NULL, 10) : 0);
}

/* ID PARENT MAJOR:MINOR ROOT POINT MOUNT-OPTIONS [TAG]... - TYPE SOURCE OPTIONS */
static int parse_line(char *line, void *arg)
{
	const struct visitor *visitor = arg;
	struct cs_mountinfo mount;

	mount.id = strtoul(take_field(&line), NULL, 10);
	mount.parent_id = strtoul(take_field(&line), NULL, 10);
	mount.dev = parse_device(take_field(&line));
	mount.root = take_field(&line);
	mount.point = take_field(&line);
	while (line && strcmp(take_field(&line), "-") != 0)
		continue;
	mount.type = take_field(&line);
	mount.source = take_field(&line);
	mount.options = take_field(&line);
	return *mount.point == '/' ? visitor->visit(&mount, visitor->arg) : 0;
}

int cs_mountinfo_each(char buffer[CS_LINE_MAX],
		      int (*visit)(const struct cs_mountinfo *mount, void *arg), void *arg)
{
	struct visitor visitor = { .visit = visit, .arg = arg };

	return cs_lines_each("/proc/thread-self/mountinfo", buffer, parse_line, &visitor);
}
