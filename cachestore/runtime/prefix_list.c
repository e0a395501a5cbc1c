/* Builds the list of mapped prefixes that a launcher passes to a job. */
#include "cachestore/runtime/prefix_list.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

void cs_prefixes_init(struct cs_prefixes *prefixes, const char *drives)
{
	cs_prefixes_head(prefixes->text, drives);
	prefixes->length = CS_PREFIXES_HEAD_LENGTH;
}

static bool has_prefix(const struct cs_prefixes *prefixes, const char *prefix)
{
	const char *rest = prefixes->text + CS_PREFIXES_HEAD_LENGTH;
	char other[PATH_MAX];

	while (cs_prefixes_next(&rest, other))
		if (strcmp(other, prefix) == 0)
			return true;
	return false;
}

static bool needs_escape(unsigned char byte)
{
	return byte < ' ' || byte > '~' || byte == ':' || byte == '%';
}

int cs_prefixes_add(struct cs_prefixes *prefixes, const char *prefix)
{
	/* At worst every byte is escaped. A colon comes before the prefix, and a NUL after it. */
	const size_t size_max = strlen(prefix) * strlen("%XX") + sizeof(":");
	char *end = prefixes->text + prefixes->length;

	if (has_prefix(prefixes, prefix))
		return 0;
	if (prefixes->length + size_max > sizeof(prefixes->text))
		return -E2BIG;
	*end++ = ':';
	for (const unsigned char *byte = (const void *)prefix; *byte; byte++) {
		if (needs_escape(*byte))
			end += sprintf(end, "%%%02X", *byte);
		else
			*end++ = (char)*byte;
	}
	*end = '\0';
	prefixes->length = end - prefixes->text;
	return 0;
}
