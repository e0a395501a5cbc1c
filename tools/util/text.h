/* Numbers and names as people read them. */
#ifndef TOOLS_UTIL_TEXT_H
#define TOOLS_UTIL_TEXT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Returned by value, so that `text_size(n).text` can be an argument of printf. */
struct short_text {
	char text[48];
};

/* "512 B", "3.4 GiB" */
struct short_text text_size(double bytes);
/* "0.4 s", "3m05s", "2h10m" */
struct short_text text_duration(double seconds);
/* Since 1970, by strftime() and gmtime_r() or the like; 0 is "never". */
struct short_text text_time(uint64_t nanoseconds, const char *format,
			    struct tm *(*convert)(const time_t *, struct tm *));
/* A snapshot's digest, in hexadecimal. */
struct short_text text_digest(const uint8_t digest[16]);
/* "1 file", "2 files" */
struct short_text text_count(uint64_t count, const char *noun);

/* Drops the white space at both ends, by moving the rest. Returns `text`. */
char *text_trim(char *text);
/* Whether it has no control character. */
bool text_is_printable(const char *text);
/* The value of an environment variable; NULL if that is empty. */
const char *text_variable(const char *name);

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
size_t text_char_length(const char *text);
/* A JSON string. JSON cannot carry bytes that are not UTF-8, so each becomes U+FFFD. */
json_t *text_json(const char *text);
/* Null for CS_UNLIMITED. */
json_t *text_json_count(uint64_t count);

#endif
