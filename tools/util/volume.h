/* Tells local file systems from those that may need the network. */
#ifndef TOOLS_UTIL_VOLUME_H
#define TOOLS_UTIL_VOLUME_H

#include <stdbool.h>

/* Returns whether a file system is known to be local. `type` is the f_type from statfs(). */
bool volume_is_local(long type);

#endif
