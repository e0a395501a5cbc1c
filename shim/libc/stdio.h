/* Streams on held files. stdio reads behind our back, so they are cookie streams. */
#ifndef SHIM_LIBC_STDIO_H
#define SHIM_LIBC_STDIO_H

#include <stdio.h>

/*
 * Turns such a stream into an ordinary one, in place, for the calls that glibc's cookie streams do
 * not survive. Returns `stream`, whatever it is.
 */
FILE *stdio_make_real(FILE *stream);

#endif
