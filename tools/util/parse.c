/*
 * Parses numbers and times with strtoll(), strtod() and strptime(). Those also accept blanks, signs
 * and short fields, so each function here checks that the text has exactly the expected form.
 * The take_*() functions and skip() move `*text` past what they accept.
 */
#include "tools/util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define EXACT_MAX 0x1p53 /* a double has every whole number up to this one */
#define YEAR_5000 95617584000
#define LEAP_SECOND 60
#define TENTH_OF_A_SECOND 100000000 /* in nanoseconds */

/* Skips one character, if it is among `any_of`. */
static bool skip(const char **text, const char *any_of)
{
	if (**text == '\0' || !strchr(any_of, **text))
		return false;
	(*text)++;
	return true;
}

static bool take_count(const char **text, uint64_t *out)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*out = strtoll(*text, &end, 10);
	*text = end;
	return errno == 0;
}

/* Takes any fraction of a second. strtod() would round it. */
static long take_nanoseconds(const char **text)
{
	long nanoseconds = 0;

	if (!skip(text, "."))
		return 0;
	for (long unit = TENTH_OF_A_SECOND; isdigit((unsigned char)**text); (*text)++) {
		nanoseconds += unit * (**text - '0');
		unit /= 10;
	}
	return nanoseconds;
}

bool parse_count(const char *text, uint64_t *out)
{
	if (!take_count(&text, out))
		return false;
	return *text == '\0';
}

bool parse_scientific(const char *text, uint64_t *out)
{
	const bool is_scientific = isdigit((unsigned char)*text) && strpbrk(text, "eE") &&
				   text[strspn(text, DIGITS ".eE+")] == '\0';
	char *end;
	const double value = strtod(text, &end);

	if (!is_scientific || *end != '\0' || value > EXACT_MAX || value != floor(value))
		return false;
	*out = (uint64_t)value;
	return true;
}

bool parse_duration(const char *text, double *out)
{
	static const char units[] = "smhd";
	static const double seconds[] = { 1, 60, 3600, 86400 };
	const char *unit;
	char *end;

	*out = strtod(text, &end);
	/* The number must be just digits and a point, with no sign, exponent or "inf". */
	if (end == text || end != text + strspn(text, DIGITS "."))
		return false;
	if (*end == '\0')
		return true;
	unit = strchr(units, *end);
	if (!unit || end[1] != '\0')
		return false;
	*out *= seconds[unit - units];
	return true;
}

/* As strptime(), but the fields must have all their digits, which come to `width` characters. */
static bool take_fields(const char **text, const char *format, size_t width, struct tm *out)
{
	const char *end = strptime(*text, format, out);

	if (!end || (size_t)(end - *text) != width || strspn(*text, DIGITS "-:") < width)
		return false;
	*text = end;
	return true;
}

/* Takes "2024-03-01", and gives the start of that day in UTC. */
static bool take_day(const char **text, time_t *out)
{
	struct tm day = { 0 };
	int month;

	if (!take_fields(text, "%Y-%m-%d", strlen("2024-03-01"), &day))
		return false;
	month = day.tm_mon;
	*out = timegm(&day);
	/* timegm() moves a day that does not exist into another month. */
	return day.tm_mon == month;
}

/* Takes "12:00" or "12:00:00", with any fraction, and gives the time since midnight. */
static bool take_time_of_day(const char **text, struct timespec *out)
{
	struct tm time = { 0 };

	if (!take_fields(text, "%H:%M", strlen("12:00"), &time))
		return false;
	if (skip(text, ":") && !take_fields(text, "%S", strlen("00"), &time))
		return false;
	out->tv_sec = (time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec;
	out->tv_nsec = take_nanoseconds(text);
	return time.tm_sec <= LEAP_SECOND;
}

/*
 * Parses a time zone, and gives its seconds east of UTC. It does not use %z, which in glibc 2.17
 * takes neither "Z" nor "+01:00".
 */
static bool parse_zone(const char *text, int *out)
{
	struct tm offset = { 0 };
	bool has_minutes;
	int sign;

	skip(&text, " ");
	*out = 0;
	if (*text == '\0' || strcasecmp(text, "Z") == 0 || strcmp(text, "UTC") == 0)
		return true;
	sign = *text == '-' ? -1 : 1;
	if (!skip(&text, "+-") || !take_fields(&text, "%H", strlen("01"), &offset))
		return false;
	has_minutes = *text != '\0';
	skip(&text, ":");
	if (has_minutes && !take_fields(&text, "%M", strlen("00"), &offset))
		return false;
	*out = sign * (offset.tm_hour * 60 + offset.tm_min) * 60;
	return *text == '\0';
}

bool parse_date(const char *text, struct timespec *out)
{
	struct timespec time = { 0 };
	time_t midnight;
	int zone;

	if (!take_day(&text, &midnight))
		return false;
	if (skip(&text, "Tt ") && !take_time_of_day(&text, &time))
		return false;
	if (!parse_zone(text, &zone))
		return false;
	out->tv_sec = midnight + time.tv_sec - zone;
	out->tv_nsec = time.tv_nsec;
	return true;
}

bool parse_seconds(const char *text, struct timespec *out)
{
	uint64_t seconds;

	if (!take_count(&text, &seconds) || seconds > YEAR_5000)
		return false;
	out->tv_sec = (time_t)seconds;
	out->tv_nsec = take_nanoseconds(&text);
	return *text == '\0';
}
