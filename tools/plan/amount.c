/*
 * Parses a number without knowing its locale. A "mark" is a point or a comma, and either may be the
 * decimal mark or may group thousands. The last mark is the decimal one, unless it comes more than
 * once. That leaves numbers such as "1,250", which are settled by their unit and by the table's
 * separator, or are refused.
 */
#include "tools/plan/amount.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NOT_A_NUMBER "is not a number"

/* These are the bits of `commas` in struct amount_style. */
#define SEEN_DECIMAL_COMMA 1
#define GUESSED_THOUSANDS_COMMA 2

struct number {
	char digits[AMOUNT_TEXT_MAX]; /* with the marks, and with a space for each gap */
	const char *point;	      /* the decimal mark in `digits`, or else their end */
	long exponent;
};

/* Returns the length of any blank or apostrophe at `text`. Some locales group digits with these. */
static size_t gap_length(const char *text)
{
	static const char *const gaps[] = {
		" ",	  /* space */
		"'",	  /* apostrophe */
		"\xa0",	  /* no-break space, in Latin-1 */
		"\u00a0", /* no-break space */
		"\u2009", /* thin space */
		"\u202f", /* narrow no-break space */
		"\u2019", /* curly apostrophe */
	};

	for (size_t i = 0; i < sizeof(gaps) / sizeof(*gaps); i++)
		if (strncmp(text, gaps[i], strlen(gaps[i])) == 0)
			return strlen(gaps[i]);
	return 0;
}

static const char *skip_gaps(const char *text)
{
	while (gap_length(text) > 0)
		text += gap_length(text);
	return text;
}

/* Copies the digits and marks, with a space for each gap before a digit. Returns what follows. */
static const char *take_digits(const char *text, char *out)
{
	for (;;) {
		const size_t gap = gap_length(text);

		if (gap > 0 && isdigit((unsigned char)text[gap])) {
			*out++ = ' ';
			text += gap;
		} else if (*text && strchr(DIGITS ".,", *text)) {
			*out++ = *text++;
		} else {
			*out = '\0';
			return text;
		}
	}
}

/* Takes any exponent, and returns what follows. An "E" with no number is left, as it is a unit. */
static const char *take_exponent(const char *text, long *out)
{
	char *end;

	*out = 0;
	if (*text != 'e' && *text != 'E')
		return text;
	*out = strtol(text + 1, &end, 10);
	return end > text + 1 ? end : text;
}

/* "1,250" and "1.250" are each a thousand times as much in one locale as in another. */
static bool is_ambiguous(const char *digits)
{
	const size_t leading = strspn(digits, DIGITS);
	const char *mark = digits + leading;

	if (leading < 1 || leading > 3 || *digits == '0')
		return false;
	if (*mark != '.' && *mark != ',')
		return false;
	return strspn(mark + 1, DIGITS) == 3 && strlen(mark + 1) == 3;
}

enum mark {
	MARK_DECIMAL,
	MARK_THOUSANDS,
	MARK_UNCLEAR
};

/* Decides what the mark in an ambiguous number means. `unit` is as amount_unit() gives it. */
static enum mark classify_mark(char mark, const struct amount_style *style, double unit)
{
	/* Single bytes and counts are unlikely to have a fraction. */
	const bool is_whole = unit == 1;

	/* No step of training takes a thousand seconds. */
	if (style->kind == AMOUNT_SECONDS && unit == 1)
		return MARK_DECIMAL;
	/*
	 * A spreadsheet separates fields with semicolons where the decimal mark is a comma, and
	 * with commas where it is a point.
	 */
	if (mark == ',')
		return is_whole || style->separator == ',' ? MARK_THOUSANDS : MARK_UNCLEAR;
	if (style->separator == ';')
		return is_whole ? MARK_THOUSANDS : MARK_UNCLEAR;
	return is_whole ? MARK_UNCLEAR : MARK_DECIMAL;
}

/* Returns the last mark, or the end of the digits if there is none or that mark comes twice. */
static const char *last_single_mark(const char *digits)
{
	const char *end = digits + strlen(digits), *last = end;

	for (const char *at = digits; at < end; at++)
		if (*at == '.' || *at == ',')
			last = at;
	return strchr(digits, *last) == last ? last : end;
}

/* Sets the number's `point`. Returns false if that would be a guess. */
static bool find_point(struct number *number, const struct amount_style *style, double unit)
{
	enum mark mark;

	number->point = last_single_mark(number->digits);
	if (number->exponent != 0 || !is_ambiguous(number->digits))
		return true;
	mark = classify_mark(*number->point, style, unit);
	if (mark == MARK_THOUSANDS)
		number->point = number->digits + strlen(number->digits);
	return mark != MARK_UNCLEAR;
}

/* Three digits must follow a mark that groups. Two will do, as in India, but for the last group. */
static bool starts_valid_group(const struct number *number, const char *mark)
{
	const size_t length = strspn(mark + 1, DIGITS);
	const bool is_last = mark + 1 + length == number->point;

	if (mark == number->digits)
		return false;
	return length == 3 || (length == 2 && !is_last);
}

/* Rewrites the number as C does, for strtod(). Returns false if it is not well formed. */
static bool evaluate(const struct number *number, double *out)
{
	const char *fraction = *number->point ? number->point + 1 : "";
	char plain[2 * AMOUNT_TEXT_MAX], *end = plain;

	for (const char *at = number->digits; at < number->point; at++) {
		if (isdigit((unsigned char)*at))
			*end++ = *at;
		else if (!starts_valid_group(number, at))
			return false;
	}
	sprintf(end, ".%se%ld", fraction, number->exponent);
	*out = strtod(plain, &end);
	return *end == '\0';
}

/*
 * Records how the number uses a comma, and returns false if the table has used commas in both ways.
 * A table that has "2,5 TB" may well mean decimals by "1,250 TB" too.
 */
static bool note_comma(const struct number *number, unsigned *commas)
{
	if (*number->point == ',')
		*commas |= SEEN_DECIMAL_COMMA;
	else if (is_ambiguous(number->digits) && strchr(number->digits, ','))
		*commas |= GUESSED_THOUSANDS_COMMA;
	return *commas != (SEEN_DECIMAL_COMMA | GUESSED_THOUSANDS_COMMA);
}

/* Takes the number at the start of the text, and returns the unit that follows it. */
static const char *take_number(const char *text, struct number *out)
{
	if (*text == '+')
		text++;
	text = take_digits(text, out->digits);
	text = take_exponent(text, &out->exponent);
	return skip_gaps(text);
}

const char *amount_parse(const char *text, const struct amount_style *style, double *out)
{
	static const char *const unknown_unit[] = {
		[AMOUNT_COUNT] = NOT_A_NUMBER,
		[AMOUNT_BYTES] = "has an unknown unit (write it as in 500G, 1.5 TiB or 110 kB)",
		[AMOUNT_RATE] = "has an unknown unit (write it as in 200M, 1.5 GB/s or 10 Gbit/s)",
		[AMOUNT_SECONDS] = "has an unknown unit (write it as in 0.25, 0.25 s or 250 ms)",
	};
	struct number number = { .digits = "" };
	const char *unit_name;
	double unit;

	if (strlen(text) >= sizeof(number.digits))
		return "is too long for a number";
	if (*text == '-')
		return "is negative";
	unit_name = take_number(text, &number);
	if (!strpbrk(number.digits, DIGITS))
		return NOT_A_NUMBER;
	if (*unit_name == '\0' && style->unit)
		unit_name = style->unit;
	unit = amount_unit(unit_name, style->kind);
	if (unit == 0)
		return unknown_unit[style->kind];

	if (!find_point(&number, style, unit))
		return "is ambiguous (remove the thousands separator, or add a 0 to the decimals)";
	if (!evaluate(&number, out))
		return NOT_A_NUMBER;
	if (unit != 1 && style->commas && !note_comma(&number, style->commas))
		return "uses a comma differently from an earlier number (remove the thousands separators)";
	*out *= unit;
	return *out < AMOUNT_LIMIT ? NULL : "is too large";
}
