/* The environment that makes a job read through the cache. */
#ifndef TOOLS_JOB_LAUNCH_H
#define TOOLS_JOB_LAUNCH_H

#include "tools/options/options.h"

#define SHIM_NAME "liblarder.so"
#define PRELOAD_SEPARATORS ": "

/* It lies beside this program in a build, and in ../lib once installed. Reports if it does not. */
bool launch_find_shim(char shim[PATH_MAX]);

/* LD_PRELOAD with that shim in place of any other. The caller frees it. NULL: no memory. */
char *launch_preload_with(const char *shim);

/* Calls `set` for each variable, until it fails. Reports its own errors. */
bool launch_each_variable(const struct options *options,
			  bool (*set)(const char *name, const char *value, void *arg), void *arg);

#endif
