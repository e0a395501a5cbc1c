/*
 * stdio streams on virtual descriptors.
 *
 * An ordinary stream reads its descriptor by an internal call of glibc's, which no wrapper sees. So
 * such a descriptor gets a cookie stream, from fopencookie(), whose methods call the shim.
 */
#ifndef SHIM_LIBC_STDIO_H
#define SHIM_LIBC_STDIO_H

#include <stdbool.h>
#include <stdio.h>

/* Whether `stream` is one of the shim's cookie streams. It accepts NULL. */
bool stdio_is_ours(FILE *stream);

/*
 * Turns one of those into an ordinary stream on a real file, at the same address. This is for the
 * calls that do not work on a cookie stream. It leaves any other stream alone, and returns
 * `stream`.
 */
FILE *stdio_materialize(FILE *stream);

/* Checks the large file under descriptor 0 now, since libc will read it unseen. */
void stdio_check_stdin(void);

#endif
