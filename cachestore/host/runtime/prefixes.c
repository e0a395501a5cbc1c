/* Parses the list of mapped prefixes. cachestore/runtime/prefix_list.c builds it. */
#include "cachestore/host/runtime/prefixes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"

#define ESCAPE_LENGTH (sizeof("%XX") - 1)

static const char hex_digits[] = "0123456789ABCDEF";

void cs_prefixes_head(char head[CS_PREFIXES_HEAD_LENGTH + 1], const char *drives)
{
	snprintf(head, CS_PREFIXES_HEAD_LENGTH + 1, "%016" PRIx64,
		 cs_hash(drives, strlen(drives), 0));
}

const char *cs_prefixes_of(const char *text, const char *drives)
{
	char head[CS_PREFIXES_HEAD_LENGTH + 1];

	if (!text || !drives)
		return "";
	cs_prefixes_head(head, drives);
	if (strncmp(text, head, CS_PREFIXES_HEAD_LENGTH) != 0)
		return "";
	return text + CS_PREFIXES_HEAD_LENGTH;
}

static int hex_value(char digit)
{
	return (int)(strchr(hex_digits, digit) - hex_digits);
}

/* Returns the next byte, and moves `*text` past it. A malformed escape gives 0. */
static char decode_byte(const char **text)
{
	const char *at = *text;

	if (*at != '%') {
		*text += 1;
		return *at;
	}
	if (strspn(at + 1, hex_digits) < 2)
		return 0;
	*text += ESCAPE_LENGTH;
	return (char)(hex_value(at[1]) << 4 | hex_value(at[2]));
}

/* Returns false unless the text decodes to an absolute path that does not end with a slash. */
static bool decode_prefix(char prefix[PATH_MAX], const char *text, const char *end)
{
	size_t length = 0;

	while (text < end) {
		const char byte = decode_byte(&text);

		if (!byte || length == PATH_MAX - 1)
			return false;
		prefix[length++] = byte;
	}
	prefix[length] = '\0';
	return length > 0 && prefix[0] == '/' && prefix[length - 1] != '/';
}

bool cs_prefixes_next(const char **rest, char prefix[PATH_MAX])
{
	while (**rest == ':') {
		const char *start = *rest + 1;

		*rest = strchrnul(start, ':');
		if (decode_prefix(prefix, start, *rest))
			return true;
	}
	return false;
}
