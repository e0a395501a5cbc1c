/*
 * Recognises the units of amounts, such as "GiB", "Mbit/s" and "ms". Each *_in() function
 * returns the size of one unit, or 0 if it does not know the unit, and may change the text.
 */
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/units.h"
#include "tools/plan/amount.h"

#define BITS_PER_BYTE 8
#define MILLISECOND 1e-3

/* Removes the suffix, in either case, if the text has it. Returns whether it did. */
static bool cut_suffix(char *text, const char *suffix)
{
	const size_t length = strlen(text), cut = strlen(suffix);

	if (length < cut || strcasecmp(text + length - cut, suffix) != 0)
		return false;
	text[length - cut] = '\0';
	return true;
}

/* Spells the unit as cs_parse_size() takes it, so that "kib" becomes "KiB". */
static void fix_case(char *unit)
{
	for (; *unit; unit++) {
		if (*unit == 'i' || *unit == 'I')
			*unit = 'i';
		else
			*unit = (char)toupper((unsigned char)*unit);
	}
}

/* Takes the units that flags take, in either case, and also those that end in "bit" or "bytes". */
static double bytes_in(char *unit)
{
	const bool is_bits = cut_suffix(unit, "bit");
	const bool is_spelt_out = is_bits || cut_suffix(unit, "bytes");
	char one_unit[AMOUNT_TEXT_MAX];
	double bytes;

	/* "Gb" is refused, since people mean both bits and bytes by it. */
	if (isupper((unsigned char)*unit) && strchr(unit, 'b'))
		return 0;
	if (strpbrk(unit, "0123456789."))
		return 0;
	fix_case(unit);
	snprintf(one_unit, sizeof(one_unit), "1%.8s%s", unit, is_spelt_out ? "B" : "");
	if (!cs_parse_size(one_unit, &bytes))
		return 0;
	return is_bits ? bytes / BITS_PER_BYTE : bytes;
}

/* Takes a unit of size, which may be followed by "/s", "/sec" or "ps". */
static double rate_in(char *unit)
{
	char *bps = strstr(unit, "bps");

	/* "Mbps" is always bits. "mbps" is left to be refused, since its case says nothing. */
	if (bps && strcmp(bps, "bps") == 0 && isupper((unsigned char)*unit)) {
		stpcpy(bps, "bit");
		return bytes_in(unit);
	}
	if (cut_suffix(unit, "/s") || cut_suffix(unit, "/sec"))
		return bytes_in(unit);
	if (strstr(unit, "Bps"))
		cut_suffix(unit, "ps");
	return bytes_in(unit);
}

static double seconds_in(const char *unit)
{
	if (strcasecmp(unit, "ms") == 0)
		return MILLISECOND;
	if (strcasecmp(unit, "s") == 0 || strcasecmp(unit, "sec") == 0 ||
	    strcasecmp(unit, "seconds") == 0)
		return 1;
	return 0;
}

static double count_in(const char *unit)
{
	if (strcasecmp(unit, "samples") == 0 || strcasecmp(unit, "images") == 0 ||
	    strcasecmp(unit, "count") == 0)
		return 1;
	return 0;
}

double amount_unit(const char *unit, enum amount_kind kind)
{
	char copy[AMOUNT_TEXT_MAX];

	if (*unit == '\0')
		return 1;
	snprintf(copy, sizeof(copy), "%s", unit);
	switch (kind) {
	case AMOUNT_BYTES:
		return bytes_in(copy);
	case AMOUNT_RATE:
		return rate_in(copy);
	case AMOUNT_SECONDS:
		return seconds_in(unit);
	default:
		return count_in(unit);
	}
}
