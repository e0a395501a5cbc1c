#ifndef TOOLS_UTIL_FILE_H
#define TOOLS_UTIL_FILE_H

#include <stddef.h>

/* Reads a whole file, and adds a NUL. The caller frees *out. -EFBIG: it has over `most` bytes. */
int file_read(char **out, const char *path, size_t most);

/*
 * The same for what a shell command prints. It has no stdin, and our stderr.
 * -ETIMEDOUT: it was killed after `seconds`. -ECHILD: its exit status was not 0.
 */
int file_read_command(char **out, const char *command, size_t most, double seconds);

#endif
