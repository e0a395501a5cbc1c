#include "tools/util/parse.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define EXACT_MAX 0x1p53 /* in a double */
#define YEAR_5000 95617584000

static bool skip(const char **text, const char *any_of)
{
	const bool found = **text && strchr(any_of, **text);

	*text += found;
	return found;
}

static bool take_count(const char **text, uint64_t *out)
{
	const char *start = *text;
	int64_t value = 0;

	for (; isdigit((unsigned char)**text); ++*text)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, **text - '0', &value))
			return false;
	*out = value;
	return *text > start;
}

static bool take_digits(const char **text, size_t count, int most, int *out)
{
	if (strspn(*text, DIGITS) < count)
		return false;
	for (*out = 0; count > 0; count--)
		*out = 10 * *out + *(*text)++ - '0';
	return *out <= most;
}

static long take_nanoseconds(const char **text)
{
	long nanoseconds = 0;

	if (skip(text, "."))
		for (long unit = 100000000; isdigit((unsigned char)**text); unit /= 10)
			nanoseconds += unit * (*(*text)++ - '0');
	return nanoseconds;
}

bool parse_count(const char *text, uint64_t *out)
{
	return take_count(&text, out) && *text == '\0';
}

bool parse_scientific(const char *text, uint64_t *out)
{
	char *end;
	const double value = strtod(text, &end);

	if (!isdigit((unsigned char)*text) || !strpbrk(text, "eE") ||
	    text[strspn(text, DIGITS ".eE+")] || *end || value > EXACT_MAX || value != floor(value))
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
	if (end == text || end != text + strspn(text, DIGITS "."))
		return false;
	if (*end == '\0')
		return true;
	unit = strchr(units, *end);
	if (unit)
		*out *= seconds[unit - units];
	return unit && end[1] == '\0';
}

static bool take_clock(const char **text, struct tm *time)
{
	return take_digits(text, 2, 23, &time->tm_hour) && skip(text, ":") &&
	       take_digits(text, 2, 59, &time->tm_min) &&
	       (!skip(text, ":") || take_digits(text, 2, 60, &time->tm_sec));
}

static bool parse_zone(const char *text, int *seconds)
{
	int hours, minutes = 0, sign;

	skip(&text, " ");
	*seconds = 0;
	if (*text == '\0' || strcasecmp(text, "Z") == 0 || strcmp(text, "UTC") == 0)
		return true;
	sign = *text == '-' ? -1 : 1;
	if (!skip(&text, "+-") || !take_digits(&text, 2, 23, &hours))
		return false;
	if ((skip(&text, ":") || *text) && !take_digits(&text, 2, 59, &minutes))
		return false;
	*seconds = sign * (hours * 60 + minutes) * 60;
	return *text == '\0';
}

bool parse_date(const char *text, struct timespec *out)
{
	struct tm day = { 0 }, clock = { 0 };
	int year, month, zone;
	time_t midnight;

	if (!take_digits(&text, 4, 9999, &year) || !skip(&text, "-") ||
	    !take_digits(&text, 2, 12, &month) || !skip(&text, "-") ||
	    !take_digits(&text, 2, 31, &day.tm_mday))
		return false;
	out->tv_nsec = 0;
	if (skip(&text, "Tt ")) {
		if (!take_clock(&text, &clock))
			return false;
		out->tv_nsec = take_nanoseconds(&text);
	}
	day.tm_year = year - 1900;
	day.tm_mon = month - 1;
	midnight = timegm(&day);
	/* timegm() moves a day that does not exist into another month. */
	if (day.tm_mon != month - 1 || !parse_zone(text, &zone))
		return false;
	out->tv_sec = midnight + (clock.tm_hour * 60 + clock.tm_min) * 60 + clock.tm_sec - zone;
	return true;
}

bool parse_seconds(const char *text, struct timespec *out)
{
	uint64_t seconds;

	if (!take_count(&text, &seconds) || seconds > YEAR_5000)
		return false;
	*out = (struct timespec){ (time_t)seconds, take_nanoseconds(&text) };
	return *text == '\0';
}
