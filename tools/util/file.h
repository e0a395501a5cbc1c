/*
 * Reads a small file, or a command's output, into memory.
 *
 * Both functions return 0 or a negative errno, which is -EFBIG if there are more than `limit`
 * bytes. On success, *out is the text with a NUL added, and the caller frees it.
 */
#ifndef TOOLS_UTIL_FILE_H
#define TOOLS_UTIL_FILE_H

#include <stddef.h>

int file_read(char **out, const char *path, size_t limit);

/*
 * Runs `command` in a shell, with /dev/null for its stdin and with this process's stderr.
 * -ETIMEDOUT: it was killed after `seconds`. -ECHILD: its exit status was not 0.
 */
int file_read_command(char **out, const char *command, size_t limit, double seconds);

#endif
