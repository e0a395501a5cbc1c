/* Amounts as users write them, for the shim and the tools alike. They do not depend on the locale.
 */
#ifndef CACHESTORE_HOST_BASE_UNITS_H
#define CACHESTORE_HOST_BASE_UNITS_H

#include <stdbool.h>

/* Digits, with any fraction. Returns what follows them, or NULL if there are none. */
const char *cs_parse_decimal(const char *text, double *out);
/* As in coreutils: 500G and 500GiB are binary, 500GB is decimal, and a bare number is bytes. */
bool cs_parse_size(const char *text, double *out);
/* From "0%" to "100%". */
bool cs_parse_percent(const char *text, double *out);

#endif
