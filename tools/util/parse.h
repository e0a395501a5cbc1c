/*
 * Numbers and times from text that others wrote. Each function parses the whole text, or returns
 * false, after which *out means nothing.
 */
#ifndef TOOLS_UTIL_PARSE_H
#define TOOLS_UTIL_PARSE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Decimal digits, up to INT64_MAX. */
bool parse_count(const char *text, uint64_t *out);
/* A whole number as R and spreadsheets may write it, such as "1e+05" or "4.8213E+04". */
bool parse_scientific(const char *text, uint64_t *out);
/* Seconds, or a number with s, m, h or d after it, as sleep(1) takes. */
bool parse_duration(const char *text, double *out);
/* ISO 8601, as "2024-03-01T12:00:00.5+01:00". The time may be left out, and the zone for UTC. */
bool parse_date(const char *text, struct timespec *out);
/* Seconds since 1970, with any fraction, up to the year 5000. */
bool parse_seconds(const char *text, struct timespec *out);

#endif
