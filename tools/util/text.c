#include "tools/util/text.h"

#include <stdlib.h>
#include <string.h>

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
