/* Works out the environment that makes a job read through the cache. */
#ifndef TOOLS_JOB_LAUNCH_H
#define TOOLS_JOB_LAUNCH_H

#include "tools/options/options.h"

#define SHIM_NAME "liblarder.so"
#define PRELOAD_SEPARATORS ": " /* either of these ends a path in LD_PRELOAD */

/*
 * Finds the shim, which is beside this program in a build, and in ../lib once it is installed. If
 * it is missing, or its path cannot go in LD_PRELOAD, this reports that and returns false.
 */
bool launch_find_shim(char shim[PATH_MAX]);

/*
 * Returns the present LD_PRELOAD with `shim` added, and with any other copy of the shim removed.
 * The caller frees the result, which is NULL if there is no memory.
 */
char *launch_preload_with(const char *shim);

/* Takes one variable. The strings last only for the call. It returns false to stop the launch. */
typedef bool launch_set_fn(const char *name, const char *value, void *arg);

/*
 * Calls `set` for each variable that the job needs. Returns false if `set` does, or after reporting
 * an error of its own.
 */
bool launch_each_variable(const struct options *options, launch_set_fn *set, void *arg);

#endif
