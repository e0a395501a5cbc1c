/* Formats sizes, times and counts for people to read. */
#include <inttypes.h>
#include <stdio.h>

#include "tools/util/text.h"

#define NANOSECONDS 1000000000

struct short_text text_size(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
	struct short_text out;
	size_t unit = 0;

	for (; bytes >= 1024 && unit + 1 < sizeof(units) / sizeof(*units); unit++)
		bytes /= 1024;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit > 0, bytes, units[unit]);
	return out;
}

struct short_text text_duration(double seconds)
{
	uint64_t whole = (uint64_t)seconds;
	struct short_text out;

	if (whole < 60)
		snprintf(out.text, sizeof(out.text), "%.1f s", seconds);
	else if (whole < 3600)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "m%02" PRIu64 "s", whole / 60,
			 whole % 60);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "h%02" PRIu64 "m", whole / 3600,
			 whole / 60 % 60);
	return out;
}

struct short_text text_time(uint64_t nanoseconds, const char *format,
			    struct tm *(*convert)(const time_t *, struct tm *))
{
	const time_t seconds = (time_t)(nanoseconds / NANOSECONDS);
	struct short_text out = { "never" };
	struct tm parts;

	if (nanoseconds > 0 && convert(&seconds, &parts))
		strftime(out.text, sizeof(out.text), format, &parts);
	return out;
}

struct short_text text_digest(const uint8_t digest[16])
{
	struct short_text out;

	for (size_t i = 0; i < 16; i++)
		sprintf(out.text + 2 * i, "%02x", digest[i]);
	return out;
}

struct short_text text_count(uint64_t count, const char *noun)
{
	struct short_text out;

	snprintf(out.text, sizeof(out.text), "%" PRIu64 " %s%s", count, noun,
		 count == 1 ? "" : "s");
	return out;
}
