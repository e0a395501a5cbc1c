#include "tools/util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cachestore/host/read/cache.h"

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

char *text_trim(char *text)
{
	const char *start = text + strspn(text, " \t\r\n"), *end = strchr(start, '\0');

	while (end > start && strchr(" \t\r\n", end[-1]))
		end--;
	memmove(text, start, end - start);
	text[end - start] = '\0';
	return text;
}

bool text_is_printable(const char *text)
{
	while ((unsigned char)*text >= ' ' && *text != 0x7f)
		text++;
	return *text == '\0';
}

const char *text_variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

size_t text_char_length(const char *text)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *byte = (const unsigned char *)text;
	size_t length = byte[0] >= 0xf0 ? 4 : byte[0] >= 0xe0 ? 3 : 2;
	uint32_t code = byte[0] & (0xff >> (length + 1));

	if (byte[0] < 0x80)
		return 1;
	if (byte[0] < 0xc0 || byte[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (byte[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

json_t *text_json(const char *text)
{
	static const char replacement[] = "\uFFFD";
	char *clean = malloc(strlen(text) * strlen(replacement) + 1), *end = clean;
	json_t *string;

	if (!clean)
		return NULL;
	while (*text) {
		size_t length = text_char_length(text);

		end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
		text += length ? length : 1;
	}
	string = json_stringn(clean, end - clean);
	free(clean);
	return string;
}

json_t *text_json_count(uint64_t count)
{
	return count < CS_UNLIMITED ? json_integer((json_int_t)count) : json_null();
}
