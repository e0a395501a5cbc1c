/* Recognises the units of amounts, such as "GiB", "Mbit/s" and "ms". */
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/units.h"
#include "tools/plan/amount.h"

#define DIGITS "0123456789"
#define AMOUNT_TEXT_MAX 64

static bool cut_suffix(char *text, const char *suffix)
{
	const size_t length = strlen(text), cut = strlen(suffix);

	if (length < cut || strcasecmp(text + length - cut, suffix) != 0)
		return false;
	text[length - cut] = '\0';
	return true;
}

/* Those of a flag, in either case, and bits. "Gb" is neither, since people mean both by it. */
static double bytes_in(char *unit)
{
	const bool bits = cut_suffix(unit, "bit");
	const bool is_in_words = bits || cut_suffix(unit, "bytes");
	char size[AMOUNT_TEXT_MAX];
	double bytes;

	if (isupper((unsigned char)*unit) && strchr(unit, 'b'))
		return 0;
	for (char *letter = unit; *letter; letter++)
		*letter = (char)(tolower(*letter) == 'i' ? 'i' : toupper(*letter));
	snprintf(size, sizeof(size), "1%.8s%s", unit, is_in_words ? "B" : "");
	if (strpbrk(unit, DIGITS ".") || !cs_parse_size(size, &bytes))
		return 0;
	return bits ? bytes / 8 : bytes;
}

static double rate_in(char *unit)
{
	char *per = strstr(unit, "bps");

	if (per && !per[strlen("bps")] && isupper((unsigned char)*unit))
		stpcpy(per, "bit");
	else if (!cut_suffix(unit, "/s") && !cut_suffix(unit, "/sec") && strstr(unit, "Bps"))
		cut_suffix(unit, "ps");
	return bytes_in(unit);
}

static double seconds_in(char *unit)
{
	if (strcasecmp(unit, "ms") == 0)
		return 1e-3;
	return (cut_suffix(unit, "seconds") || cut_suffix(unit, "sec") || cut_suffix(unit, "s")) &&
	       !*unit;
}

double amount_unit(const char *unit, enum amount_kind kind)
{
	char copy[AMOUNT_TEXT_MAX];

	if (!*unit)
		return 1;
	snprintf(copy, sizeof(copy), "%s", unit);
	switch (kind) {
	case AMOUNT_BYTES:
		return bytes_in(copy);
	case AMOUNT_RATE:
		return rate_in(copy);
	case AMOUNT_SECONDS:
		return seconds_in(copy);
	default:
		return strcasecmp(unit, "samples") == 0 || strcasecmp(unit, "images") == 0 ||
		       strcasecmp(unit, "count") == 0;
	}
}
