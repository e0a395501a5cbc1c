/* Reads the kernel's text files in /proc, without malloc or stdio. */
#ifndef CACHESTORE_HOST_BASE_LINES_H
#define CACHESTORE_HOST_BASE_LINES_H

#include <limits.h>

#define CS_LINE_MAX (2 * PATH_MAX)

/*
 * Calls `visit` with each line of a file, without its newline. `visit` may change the text. A line
 * that does not fit the buffer is cut short. Returns the first result of `visit` that is not 0, or
 * 0 at the end of the file, or a negative errno.
 */
int cs_lines_each(const char *path, char buffer[CS_LINE_MAX], int (*visit)(char *line, void *arg),
		  void *arg);

#endif
