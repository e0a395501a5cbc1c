/* Prints a command's result for --json. */
#ifndef TOOLS_CLI_OUTPUT_JSON_LINE_H
#define TOOLS_CLI_OUTPUT_JSON_LINE_H

#include <jansson.h>
#include <stdbool.h>

/*
 * Prints `value` as one line on stdout, and releases it. NULL is taken for a failed allocation: it
 * reports that, and returns false.
 */
bool print_json_line(json_t *value);

#endif
