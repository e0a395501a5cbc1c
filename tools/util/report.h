/* Messages on stderr. Any thread may report, and a message is never interleaved with another. */
#ifndef TOOLS_UTIL_REPORT_H
#define TOOLS_UTIL_REPORT_H

#include <stdbool.h>
#include <stdio.h>

/* Prints "larder: ", the message and a newline. Names in it need no escaping by the caller. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Reports "cannot <action> '<subject>': <cause>" if `rc` is a negative errno, and says so. */
bool report_failed(int rc, const char *action, const char *subject);

/* Copies each message to `out` too, until called with NULL. No other thread may be running. */
void report_into(char *out, size_t size);

/* Shows a line on the terminal that the next message replaces. "" just erases it. */
void report_status(const char *line);

/* Writes control characters, backslashes and bytes that are not UTF-8 as \xNN. */
void report_escaped(FILE *stream, const char *text);

#endif
