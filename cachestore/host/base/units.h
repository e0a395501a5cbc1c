/*
 * Parses amounts as users write them, for the shim and the tools alike. The locale has no effect.
 * On failure, `*out` may have been changed.
 */
#ifndef CACHESTORE_HOST_BASE_UNITS_H
#define CACHESTORE_HOST_BASE_UNITS_H

#include <stdbool.h>

/*
 * Parses digits with an optional fraction. Returns the text after them, or NULL if there are none.
 */
const char *cs_parse_decimal(const char *text, double *out);
/*
 * Parses a size below 2^63 bytes. As in coreutils, 500G and 500GiB are binary, 500GB is decimal,
 * and a bare number is bytes.
 */
bool cs_parse_size(const char *text, double *out);
/* Parses a percentage from "0%" to "100%". */
bool cs_parse_percent(const char *text, double *out);

#endif
