/* Streams on held files. stdio reads behind our back, so they are cookie streams. */
#ifndef SHIM_LIBC_STDIO_H
#define SHIM_LIBC_STDIO_H

#include <stdbool.h>
#include <stdio.h>

/* Whether it is a cookie stream on one of the shim's descriptors. Accepts NULL. */
bool stdio_is_ours(FILE *stream);

/*
 * Turns such a stream into an ordinary one, in place, for the calls that glibc's cookie streams do
 * not survive. Returns `stream`, whatever it is.
 */
FILE *stdio_make_real(FILE *stream);

#endif
