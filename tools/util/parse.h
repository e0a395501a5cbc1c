/*
 * Parses numbers and times in text that others wrote. Each function parses the whole text, or
 * returns false, after which *out means nothing.
 */
#ifndef TOOLS_UTIL_PARSE_H
#define TOOLS_UTIL_PARSE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Takes decimal digits, up to INT64_MAX. */
bool parse_count(const char *text, uint64_t *out);
/* Takes a whole number as R and spreadsheets may write it, such as "1e+05" or "4.8213E+04". */
bool parse_scientific(const char *text, uint64_t *out);
/* Takes seconds, or a number with s, m, h or d after it, as sleep(1) does. Gives seconds. */
bool parse_duration(const char *text, double *out);
/*
 * Takes ISO 8601, such as "2024-03-01T12:00:00.5+01:00". The time of day may be left out, and so
 * may the zone, which is then UTC.
 */
bool parse_date(const char *text, struct timespec *out);
/* Takes seconds since 1970, with any fraction. It stops at the year 5000, to catch milliseconds. */
bool parse_seconds(const char *text, struct timespec *out);

#endif
