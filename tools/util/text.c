/* Trims and checks strings. Nothing here depends on the locale. */
#include "tools/util/text.h"

#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"
#define ASCII_DELETE 0x7f

#define SURROGATE_FIRST 0xd800
#define SURROGATE_LAST 0xdfff
#define CODE_POINT_LAST 0x10ffff

char *text_trim(char *text)
{
	const char *start = text + strspn(text, WHITE_SPACE);
	size_t length = strlen(start);

	while (length > 0 && strchr(WHITE_SPACE, start[length - 1]))
		length--;
	memmove(text, start, length);
	text[length] = '\0';
	return text;
}

bool text_is_printable(const char *text)
{
	while ((unsigned char)*text >= ' ' && *text != ASCII_DELETE)
		text++;
	return *text == '\0';
}

const char *text_getenv(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* Returns the length of the UTF-8 sequence that starts with this byte, or 0 if none does. */
static size_t sequence_length(unsigned char first)
{
	if (first < 0x80)
		return 1;
	if ((first & 0xe0) == 0xc0)
		return 2;
	if ((first & 0xf0) == 0xe0)
		return 3;
	if ((first & 0xf8) == 0xf0)
		return 4;
	return 0;
}

/* mbrlen() would need a UTF-8 locale, which a small container may not have. */
size_t text_char_length(const char *text)
{
	/* A code point must be written in the shortest sequence that can hold it. */
	static const uint32_t lowest_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	const size_t length = sequence_length(bytes[0]);
	uint32_t code;

	if (length <= 1)
		return length;
	/* The first byte has the top bits, after its marker. Each later byte is 10xxxxxx. */
	code = bytes[0] & (0xff >> (length + 1));
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < lowest_code[length] || code > CODE_POINT_LAST)
		return 0;
	if (code >= SURROGATE_FIRST && code <= SURROGATE_LAST)
		return 0;
	return length;
}
