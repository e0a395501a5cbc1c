#ifndef TOOLS_UTIL_VOLUME_H
#define TOOLS_UTIL_VOLUME_H

#include <stdbool.h>

/* Whether a file system of that type, as statfs() gives it, is known to need no network. */
bool volume_is_local(long type);

#endif
