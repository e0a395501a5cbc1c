#include "cachestore/host/runtime/prefixes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cachestore/host/base/hash.h"

#define HEAD_LENGTH 16

static const char digits[] = "0123456789ABCDEF";

static void spell_head(char head[HEAD_LENGTH + 1], const char *drives)
{
	snprintf(head, HEAD_LENGTH + 1, "%016" PRIx64, cs_hash(drives, strlen(drives), 0));
}

void cs_prefixes_init(struct cs_prefixes *prefixes, const char *drives)
{
	spell_head(prefixes->text, drives);
	prefixes->length = HEAD_LENGTH;
}

static bool has(const struct cs_prefixes *prefixes, const char *prefix)
{
	const char *rest = prefixes->text + HEAD_LENGTH;
	char other[PATH_MAX];

	while (cs_prefixes_next(&rest, other))
		if (strcmp(other, prefix) == 0)
			return true;
	return false;
}

int cs_prefixes_add(struct cs_prefixes *prefixes, const char *prefix)
{
	char *end = prefixes->text + prefixes->length;

	if (has(prefixes, prefix))
		return 0;
	if (prefixes->length + strlen(prefix) * strlen("%XX") + sizeof(":") >
	    sizeof(prefixes->text))
		return -E2BIG;
	*end++ = ':';
	for (const unsigned char *byte = (const void *)prefix; *byte; byte++) {
		if (*byte < ' ' || *byte > '~' || *byte == ':' || *byte == '%')
			end += sprintf(end, "%%%02X", *byte);
		else
			*end++ = (char)*byte;
	}
	*end = '\0';
	prefixes->length = end - prefixes->text;
	return 0;
}

const char *cs_prefixes_of(const char *text, const char *drives)
{
	char head[HEAD_LENGTH + 1];

	if (!text || !drives)
		return "";
	spell_head(head, drives);
	return strncmp(text, head, HEAD_LENGTH) == 0 ? text + HEAD_LENGTH : "";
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
