/* Tells beforehand whether the shim can serve a program. */
#ifndef TOOLS_UTIL_PROGRAM_H
#define TOOLS_UTIL_PROGRAM_H

/*
 * Returns why LD_PRELOAD will not reach the program that execvp() would run for `name`, as a phrase
 * such as "is statically linked". Returns NULL if nothing is known to be in the way.
 */
const char *program_preload_obstacle(const char *name);

#endif
