/* Builds and compares paths in the cache. */
#include "cachestore/host/base/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *cs_path(char out[CS_PATH_MAX], const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (vsnprintf(out, CS_PATH_MAX, format, args) >= CS_PATH_MAX)
		out[0] = '\0'; /* names no file, where a part might name the wrong one */
	va_end(args);
	return out;
}

bool cs_path_within(const char *path, const char *dir)
{
	size_t length = strlen(dir);

	return length == 1 ||
	       (strncmp(path, dir, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}
