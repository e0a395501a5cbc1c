#ifndef TOOLS_UTIL_PROGRAM_H
#define TOOLS_UTIL_PROGRAM_H

/*
 * Why LD_PRELOAD will not reach the program that execvp() would run for `name`, as a phrase like
 * "is statically linked". NULL if nothing is known to be in the way.
 */
const char *program_preload_obstacle(const char *name);

#endif
