#include "tools/plan/amount.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define AMOUNT_TEXT_MAX 64

/* The length of the blank or apostrophe at `text`. Some locales group digits with these. */
static size_t gap_at(const char *text)
{
	static const char *const gaps[] = {
		" ", "'", "\xa0", "\u00a0", "\u2009", "\u202f", "\u2019"
	};

	for (size_t i = 0; i < sizeof(gaps) / sizeof(*gaps); i++)
		if (strncmp(text, gaps[i], strlen(gaps[i])) == 0)
			return strlen(gaps[i]);
	return 0;
}

/* Copies the digits and marks, with a space for each gap between them. Returns what follows. */
static const char *take_digits(const char *text, char *out)
{
	for (;;) {
		const size_t gap = gap_at(text);

		if (gap && isdigit((unsigned char)text[gap]))
			*out++ = ' ';
		else if (*text && strchr(DIGITS ".,", *text))
			*out++ = *text;
		else
			break;
		text += gap ?: 1;
	}
	*out = '\0';
	return text;
}

static const char *take_exponent(const char *text, long *out)
{
	char *end = NULL;

	*out = tolower(*text) == 'e' ? strtol(text + 1, &end, 10) : 0;
	return end && end > text + 1 ? end : text;
}

/* Like "1,250" or "1.250", which are a thousand times as much in one locale as in another. */
static bool may_be_either(const char *digits)
{
	const size_t lead = strspn(digits, DIGITS);

	return lead >= 1 && lead <= 3 && *digits != '0' && strlen(digits) == lead + 4 &&
	       digits[lead] != ' ' && strspn(digits + lead + 1, DIGITS) == 3;
}

enum mark {
	MARK_DECIMAL,
	MARK_THOUSANDS,
	MARK_UNCLEAR
};

/* A spreadsheet saves with semicolons where a comma is the decimal mark. */
static enum mark classify_mark(char mark, const struct amount_style *style, double unit)
{
	const bool whole = unit == 1;

	/* No step takes a thousand seconds. */
	if (style->kind == AMOUNT_SECONDS && unit == 1)
		return MARK_DECIMAL;
	if (mark == ',')
		return whole || style->separator == ',' ? MARK_THOUSANDS : MARK_UNCLEAR;
	if (style->separator == ';')
		return whole ? MARK_THOUSANDS : MARK_UNCLEAR;
	return whole ? MARK_UNCLEAR : MARK_DECIMAL;
}

/* The last mark, unless it comes twice. Otherwise the end. */
static const char *find_point(const char *digits)
{
	const char *end = strchr(digits, '\0');

	for (const char *at = end; at-- > digits;)
		if (*at == '.' || *at == ',')
			return strchr(digits, *at) == at ? at : end;
	return end;
}

/* False if what comes before `point` is not in groups of three, or of two as in India. */
static bool evaluate(const char *digits, const char *point, long exponent, double *out)
{
	char plain[2 * AMOUNT_TEXT_MAX], *end = plain;

	for (const char *at = digits; at < point; at++) {
		const size_t group = strspn(at + 1, DIGITS);

		if (isdigit((unsigned char)*at))
			*end++ = *at;
		else if (at == digits || (group != 3 && (group != 2 || at + 3 == point)))
			return false;
	}
	sprintf(end, ".%se%ld", *point ? point + 1 : "", exponent);
	*out = strtod(plain, &end);
	return *end == '\0';
}

/* A table that has "2,5 TB" may well mean decimals by "1,250 TB". */
static bool is_consistent(const struct amount_style *style, const char *digits, const char *point)
{
	enum {
		DECIMAL = 1,
		GUESSED_THOUSANDS = 2
	};

	if (!style->commas)
		return true;
	if (*point == ',')
		*style->commas |= DECIMAL;
	else if (may_be_either(digits) && strchr(digits, ','))
		*style->commas |= GUESSED_THOUSANDS;
	return *style->commas != (DECIMAL | GUESSED_THOUSANDS);
}

const char *amount_parse(const char *text, const struct amount_style *style, double *out)
{
	static const char *const bad_units[] = {
		[AMOUNT_COUNT] = "is not a number",
		[AMOUNT_BYTES] = "has an unknown unit (write it as in 500G, 1.5 TiB or 110 kB)",
		[AMOUNT_RATE] = "has an unknown unit (write it as in 200M, 1.5 GB/s or 10 Gbit/s)",
		[AMOUNT_SECONDS] = "has an unknown unit (write it as in 0.25, 0.25 s or 250 ms)",
	};
	char digits[AMOUNT_TEXT_MAX] = "";
	const char *point;
	long exponent;
	double unit;

	if (strlen(text) >= sizeof(digits))
		return "is too long for a number";
	if (*text == '-')
		return "is negative";
	text = take_exponent(take_digits(text + (*text == '+'), digits), &exponent);
	if (!strpbrk(digits, DIGITS))
		return "is not a number";
	while (gap_at(text))
		text += gap_at(text);
	unit = amount_unit(*text || !style->unit ? text : style->unit, style->kind);
	if (unit == 0)
		return bad_units[style->kind];

	point = find_point(digits);
	if (exponent == 0 && may_be_either(digits)) {
		const enum mark mark = classify_mark(*point, style, unit);

		if (mark == MARK_UNCLEAR)
			return "is ambiguous (drop a mark for thousands, or add a 0 to the decimals)";
		if (mark == MARK_THOUSANDS)
			point = strchr(digits, '\0');
	}
	if (!evaluate(digits, point, exponent, out))
		return "is not a number";
	if (unit != 1 && !is_consistent(style, digits, point))
		return "has a comma that an earlier number uses in another sense (drop the marks for thousands)";
	*out *= unit;
	return *out < 0x1p63 ? NULL : "is too large";
}
