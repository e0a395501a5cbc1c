#include "tools/source/s3/s3_bound.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "tools/util/text.h"

#define SEPARATORS "/-_." /* keys seldom differ at one of these */
#define HAN 0x4e00, 0x9fff
#define HANGUL 0xac00, 0xd7a3

/* 0 unless a whole character starts here. Servers refuse a bound that is not UTF-8. */
static uint32_t decode(const char *text)
{
	const size_t length = text_char_length(text);
	uint32_t code = (unsigned char)*text & (length > 1 ? 0xff >> (length + 1) : 0x7f);

	for (size_t i = 1; i < length; i++)
		code = code << 6 | (text[i] & 0x3f);
	return length ? code : 0;
}

static void encode(char *out, uint32_t code, size_t length)
{
	out[length] = '\0';
	for (size_t i = length - 1; i > 0; i--, code >>= 6)
		out[i] = (char)(0x80 | (code & 0x3f));
	*out = (char)(length > 1 ? 0xff00 >> length | code : code);
}

/* Just past the last character of the same kind. All of a kind have the same length in UTF-8. */
static uint32_t end_of_kind(uint32_t code)
{
	static const struct {
		uint32_t first, last;
	} kinds[] = { { '0', '9' }, { 'A', 'Z' }, { ' ', 'z' }, { HAN }, { HANGUL } };

	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		if (code >= kinds[i].first && code <= kinds[i].last)
			return kinds[i].last + 1;
	return code < 0x80 ? code : (code | 0x7f) + 1;
}

/* A character about halfway from `low` to the last of its kind, and before `high`; or 0. */
static uint32_t midpoint(uint32_t low, uint32_t high)
{
	const uint32_t top = MIN(end_of_kind(low), high), middle = (low + top + 1) / 2;

	/* Of the keys that use letters and digits, hexadecimal ones are the most common. */
	if (low == '9' && high > 'a')
		return 'a';
	if (low >= 'a' && low < 'f' && top > 'f')
		return (low + 'f' + 2) / 2;
	return middle > low && middle < top ? middle : 0;
}

bool s3_bound_guess(char *bound, const char *last, size_t place, const char *until)
{
	const bool limited = *until && strncmp(last, until, place) == 0;
	const uint32_t middle =
		midpoint(decode(last + place), limited ? decode(until + place) : UINT32_MAX);

	if (middle == 0 || strchr(SEPARATORS, last[place]))
		return false;
	encode(mempcpy(bound, last, place), middle, text_char_length(last + place));
	return true;
}
