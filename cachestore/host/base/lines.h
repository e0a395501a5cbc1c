/* Reads the kernel's text files in /proc, without malloc or stdio. */
#ifndef CACHESTORE_HOST_BASE_LINES_H
#define CACHESTORE_HOST_BASE_LINES_H

#include <limits.h>

#define CS_LINE_MAX (2 * PATH_MAX)

/*
 * Calls `visit` with each line, which it may change, until it returns other than 0. Of a line that
 * does not fit the buffer, it gets the start. Returns that result, or a negative errno.
 */
int cs_lines_each(const char *path, char buffer[CS_LINE_MAX], int (*visit)(char *line, void *arg),
		  void *arg);

#endif
