/* Builds and compares paths in the cache. */
#include "cachestore/host/base/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *cs_path(char out[CS_PATH_MAX], const char *format, ...)
{
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(out, CS_PATH_MAX, format, args);
	va_end(args);
	/* A truncated path might name the wrong file, whereas an empty one names none. */
	if (length >= CS_PATH_MAX)
		out[0] = '\0';
	return out;
}

bool cs_path_within(const char *path, const char *dir)
{
	const size_t length = strlen(dir);

	/* The only such path of one byte is "/", which holds everything. */
	if (length == 1)
		return true;
	return strncmp(path, dir, length) == 0 && (path[length] == '\0' || path[length] == '/');
}
