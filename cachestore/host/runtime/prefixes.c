#include "cachestore/host/runtime/prefixes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"

static const char digits[] = "0123456789ABCDEF";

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
	return strncmp(text, head, CS_PREFIXES_HEAD_LENGTH) == 0 ? text + CS_PREFIXES_HEAD_LENGTH
								 : "";
}

/* Moves past one byte, as it is written. Returns that, or 0 if it is malformed. */
static char take_byte(const char **text)
{
	const char *at = (*text)++;

	if (*at != '%')
		return *at;
	if (strspn(at + 1, digits) < 2)
		return 0;
	*text += 2;
	return (char)((strchr(digits, at[1]) - digits) << 4 | (strchr(digits, at[2]) - digits));
}

static bool decode(char prefix[PATH_MAX], const char *text, const char *end)
{
	size_t length = 0;

	while (text < end) {
		const char byte = take_byte(&text);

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
		if (decode(prefix, start, *rest))
			return true;
	}
	return false;
}
