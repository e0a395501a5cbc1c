/*
 * Picks a bound by assuming that, at one position, keys use characters of one class, such as digits
 * or capital letters. After "train/0123" it might pick "train/5". A poor guess costs only a
 * request.
 */
#include "tools/source/s3/s3_bound.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "tools/util/text.h"

#define SEPARATORS "/-_." /* keys seldom differ at one of these */
#define ASCII_MAX 0x7f

/* In UTF-8, each byte after a character's first has this mark, and six bits of the code point. */
#define CONTINUATION_MARK 0x80
#define CONTINUATION_BITS 6
#define CONTINUATION_MASK 0x3f

/* The first byte's mark, and the bits that it has left, by the length of the character. */
static const struct {
	uint8_t mark, mask;
} first_bytes[] = {
	[1] = { .mark = 0x00, .mask = 0x7f },
	[2] = { .mark = 0xc0, .mask = 0x1f },
	[3] = { .mark = 0xe0, .mask = 0x0f },
	[4] = { .mark = 0xf0, .mask = 0x07 },
};

/* A character is in the first class that has it. All in one class have the same length in UTF-8. */
static const struct {
	uint32_t first, last;
} classes[] = {
	{ .first = '0', .last = '9' },	     { .first = 'A', .last = 'Z' },
	{ .first = ' ', .last = 'z' },	     { .first = 0x4e00, .last = 0x9fff }, /* Han */
	{ .first = 0xac00, .last = 0xd7a3 },					  /* Hangul */
};

/*
 * Returns the code point at `text`, or 0 if no whole character starts there. Bounds are made of
 * whole characters, since servers refuse one that is not UTF-8.
 */
static uint32_t decode_utf8(const char *text)
{
	const size_t length = text_char_length(text);
	uint32_t code;

	if (length == 0)
		return 0;
	code = (unsigned char)text[0] & first_bytes[length].mask;
	for (size_t i = 1; i < length; i++)
		code = (code << CONTINUATION_BITS) | (text[i] & CONTINUATION_MASK);
	return code;
}

/* Writes a code point in `length` bytes, and then a NUL. */
static void encode_utf8(char *out, uint32_t code, size_t length)
{
	out[length] = '\0';
	for (size_t i = length - 1; i > 0; i--) {
		out[i] = (char)(CONTINUATION_MARK | (code & CONTINUATION_MASK));
		code >>= CONTINUATION_BITS;
	}
	out[0] = (char)(first_bytes[length].mark | code);
}

/* Returns the code point just past the end of a character's class. */
static uint32_t end_of_class(uint32_t code)
{
	for (size_t i = 0; i < sizeof(classes) / sizeof(*classes); i++)
		if (code >= classes[i].first && code <= classes[i].last)
			return classes[i].last + 1;
	/* The rest of ASCII is in no class. Any other script is taken to be a block of 128. */
	if (code <= ASCII_MAX)
		return code;
	return (code | ASCII_MAX) + 1;
}

/* Returns a character about halfway from `low` to the end of its class, and before `high`; or 0. */
static uint32_t midpoint(uint32_t low, uint32_t high)
{
	const uint32_t end = MIN(end_of_class(low), high);
	const uint32_t middle = (low + end + 1) / 2;

	/* Of the keys that use both letters and digits, hexadecimal ones are the most common. */
	if (low == '9' && high > 'a')
		return 'a';
	if (low >= 'a' && low < 'f' && end > 'f')
		return (low + 'g' + 1) / 2;
	if (middle <= low || middle >= end)
		return 0;
	return middle;
}

bool s3_bound_guess(char *bound, const char *last, size_t position, const char *until)
{
	uint32_t high = UINT32_MAX;
	uint32_t middle;

	/* If `until` differs from `last` before this position, any character here is below it. */
	if (*until && strncmp(last, until, position) == 0)
		high = decode_utf8(until + position);
	middle = midpoint(decode_utf8(last + position), high);
	if (middle == 0 || strchr(SEPARATORS, last[position]))
		return false;
	memcpy(bound, last, position);
	encode_utf8(bound + position, middle, text_char_length(last + position));
	return true;
}
